// Writes a request as code. The key is read from the environment, so that copied code never holds it.
export const SNIPPETS = {
  curl(url, body, hasKey) {
    const quote = (text) => `'${text.replaceAll("'", `'\\''`)}'`;
    const key = hasKey ? ' -H "Authorization: Bearer $FENLEI_API_KEY"' : "";
    return `curl ${quote(url)}${key} \\\n  -d ${quote(JSON.stringify(body))}`;
  },
  javascript: (url, body, hasKey) => [
    `const reply = await fetch(${JSON.stringify(url)}, {`,
    `  method: "POST",`,
    ...(hasKey ? ["  headers: { authorization: `Bearer ${process.env.FENLEI_API_KEY}` },"] : []),
    `  body: JSON.stringify(${JSON.stringify({ ...body, offsets: "utf16" })}),`,
    "});",
    "console.log(await reply.json());",
  ].join("\n"),
  python: (url, body, hasKey) => [
    "import json",
    ...(hasKey ? ["import os"] : []),
    "from urllib.request import Request, urlopen\n",
    `body = ${JSON.stringify(body)}`,
    `request = Request(${JSON.stringify(url)}, json.dumps(body).encode())`,
    `request.add_header("Content-Type", "application/json")`,
    ...(hasKey ? [`request.add_header("Authorization", "Bearer " + os.environ["FENLEI_API_KEY"])`] : []),
    "with urlopen(request) as reply:",
    "    print(json.load(reply))",
  ].join("\n"),
};
