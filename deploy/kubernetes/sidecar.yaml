# Your orchestrator with blockhost beside it, on a unix socket. Needs Kubernetes 1.29.
# Set both images. docs/deploying.md says how to make the Secrets.
apiVersion: v1
kind: Pod
metadata:
  name: orchestrator
spec:
  # A sidecar gets SIGTERM only after the other containers have ended, so this is shared:
  # 20 s for the orchestrator, then 20 s of drain and the host's own exit.
  terminationGracePeriodSeconds: 60
  automountServiceAccountToken: false
  securityContext:
    runAsNonRoot: true
    # Gives both containers the group of the socket and of the Secrets' files.
    fsGroup: 65532
    seccompProfile: {type: RuntimeDefault}
  initContainers:
    - name: blockhost
      image: localhost/blockhost
      imagePullPolicy: IfNotPresent
      # Makes it a sidecar: it starts before the orchestrator and stops after it.
      restartPolicy: Always
      env:
        - {name: BLOCKHOST_LISTEN, value: "unix:/run/blockhost/host.sock"}
      args:
        - serve
        - --admin-listen=0.0.0.0:9090
        - --vault=/vault/secrets.vault
        - --key-file=/key/vault.key
        - --workers=2
        - --max-workers=4
        - --worker-memory=384MiB
        - --max-request-size=16MiB
        - --max-request-memory=192MiB
        - --max-output-size=32MiB
        - --drain-seconds=20
        - --strict
      ports:
        - {name: admin, containerPort: 9090}
      startupProbe:
        httpGet: {path: /readyz, port: admin}
        periodSeconds: 1
        failureThreshold: 120
      readinessProbe:
        httpGet: {path: /readyz, port: admin}
        periodSeconds: 5
        timeoutSeconds: 3
      livenessProbe:
        httpGet: {path: /healthz, port: admin}
        timeoutSeconds: 5
      resources:
        # 4 workers of 384 MiB, and 512 MiB for the front.
        limits: {memory: 2Gi}
        requests: {memory: 512Mi, cpu: 250m}
      securityContext: &restricted
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: socket, mountPath: /run/blockhost}
        - {name: vault, mountPath: /vault, readOnly: true}
        - {name: key, mountPath: /key, readOnly: true}
        - {name: scratch, mountPath: /tmp}
  containers:
    - name: orchestrator
      image: localhost/your-orchestrator
      imagePullPolicy: IfNotPresent
      env:
        - {name: BLOCKHOST_CONNECT, value: "unix:/run/blockhost/host.sock"}
      securityContext: *restricted
      volumeMounts:
        - {name: socket, mountPath: /run/blockhost}
  volumes:
    - name: socket
      emptyDir: {sizeLimit: 1Mi}
    - name: scratch
      emptyDir: {sizeLimit: 2Gi}
    - name: vault
      secret: {secretName: blockhost-vault, defaultMode: 0440}
    - name: key
      secret: {secretName: blockhost-key, defaultMode: 0440}
