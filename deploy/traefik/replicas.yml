# A template: FENLEI_REPLICAS lists the replicas' addresses. Traefik needs no access to Docker.
http:
  routers:
    fenlei:
      rule: PathPrefix(`/`)
      service: fenlei
      middlewares: [retry]
  middlewares:
    retry:
      retry: {attempts: 3}
  services:
    fenlei:
      loadBalancer:
        # Often enough that a replica is taken out well within its --stop-delay.
        healthCheck: {path: /ready, interval: 1s, timeout: 900ms}
        servers:
          {{- range splitList "," (env "FENLEI_REPLICAS") }}
          - url: http://{{ . }}
          {{- end }}
