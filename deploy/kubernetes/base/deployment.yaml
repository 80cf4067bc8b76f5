apiVersion: apps/v1
kind: Deployment
metadata:
  name: fenlei
spec:
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    spec:
      # The Service would put FENLEI_PORT=tcp://... into every pod.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 20
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: fenlei
          image: fenlei:cpu
          env:
            - {name: FENLEI_DIR, value: /models}
            - {name: FENLEI_API_KEY_FILE, value: /run/fenlei/api-key}
            - {name: FENLEI_LOG_FORMAT, value: json}
            # Time for every proxy to learn that the pod is leaving.
            - {name: FENLEI_STOP_DELAY, value: "8"}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            {httpGet: {path: /health, port: http}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /health, port: http}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /ready, port: http}, periodSeconds: 3, timeoutSeconds: 2}
          resources:
            # Memory for one large model, and for its next version while that loads.
            requests: {cpu: "1", memory: 1Gi}
            limits: {cpu: "1", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: key, mountPath: /run/fenlei, readOnly: true}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: fenlei-models, readOnly: true}
        - name: key
          secret: {secretName: fenlei}
