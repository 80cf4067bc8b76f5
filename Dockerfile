# Three targets: cpu (the default) and gpu, which have no torch, and training.
ARG BASE=python:3.14-slim-trixie

FROM ${BASE} AS dependencies
ENV PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/source/constraints.txt
WORKDIR /source
COPY pyproject.toml constraints.txt ./
# Listed apart from the code, so that a change to the code does not install them again.
RUN python3 -m venv /opt/fenlei && python3 -c "import tomllib; \
project = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
print(*project['dependencies'], sep='\n', file=open('cpu.txt', 'w')); \
print(*project['dependencies'], *project['optional-dependencies']['cuda'], sep='\n', file=open('gpu.txt', 'w'))"

FROM dependencies AS wheel
COPY README.md LICENSE NOTICE ./
COPY service service
COPY training training
RUN /opt/fenlei/bin/pip wheel --no-deps --wheel-dir /wheel .

FROM dependencies AS gpu-packages
RUN /opt/fenlei/bin/pip install --requirement gpu.txt
COPY --from=wheel /wheel /wheel
RUN /opt/fenlei/bin/pip install --no-deps /wheel/*.whl

FROM dependencies AS cpu-packages
# The CPU-only build of ONNX Runtime is a few hundred megabytes smaller.
RUN sed -i 's/^onnxruntime-gpu/onnxruntime/' cpu.txt \
    && /opt/fenlei/bin/pip install --requirement cpu.txt
COPY --from=wheel /wheel /wheel
# Serving needs neither pip, nor jieba's tagging models, nor ONNX Runtime's tools and C library.
RUN /opt/fenlei/bin/pip install --no-deps /wheel/*.whl \
    && /opt/fenlei/bin/pip uninstall --yes pip \
    && cd /opt/fenlei/lib/python3*/site-packages \
    && rm -r jieba/analyse jieba/lac_small jieba/posseg \
    && rm -r onnxruntime/transformers onnxruntime/quantization onnxruntime/capi/libonnxruntime.so.* \
    && find numpy -name tests -prune -exec rm -r {} +

FROM wheel AS training
# GKE mounts the driver under /usr/local/nvidia.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    PATH=$PATH:/usr/local/nvidia/bin LD_LIBRARY_PATH=/usr/local/nvidia/lib64:/usr/local/nvidia/lib
COPY scripts scripts
RUN /opt/fenlei/bin/pip install "$(echo /wheel/*.whl)[training]" && mkdir --mode 1777 /cache
RUN apt-get update && apt-get install --yes --no-install-recommends g++ \
    && /opt/fenlei/bin/python scripts/install_gensim.py \
    && apt-get purge --yes --auto-remove g++ && rm -r /var/lib/apt/lists
# torch asks for the user's name, which a user number from the host does not have here.
ENV PATH=/opt/fenlei/bin:$PATH HOME=/cache USER=fenlei
WORKDIR /app
USER 10001:10001
ENTRYPOINT ["fenlei"]

FROM ${BASE} AS runtime
ENV PATH=/opt/fenlei/bin:$PATH FENLEI_HOST=0.0.0.0 FENLEI_PORT=8000
# Mount models at /app/models. With none there, the demo models are served.
WORKDIR /app
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["python3", "-c", \
    "import http.client, os; server = http.client.HTTPConnection('127.0.0.1', int(os.environ['FENLEI_PORT'])); server.request('GET', '/health'); raise SystemExit(server.getresponse().status != 200)"]
ENTRYPOINT ["fenlei"]
CMD ["serve"]

FROM runtime AS gpu
# CUDA's libraries come as wheels; NVIDIA's container toolkit mounts the driver. GKE mounts it
# under /usr/local/nvidia instead, where neither nvidia-smi nor libcuda is found by default.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    PATH=$PATH:/usr/local/nvidia/bin LD_LIBRARY_PATH=/usr/local/nvidia/lib64:/usr/local/nvidia/lib
COPY --from=gpu-packages /opt/fenlei /opt/fenlei

FROM runtime AS cpu
COPY --from=cpu-packages /opt/fenlei /opt/fenlei
