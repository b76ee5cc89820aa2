# A cluster that stays up, for notebooks and for the nightly refresh.
# The training job's scheduler and workers are copies of these: see one-cluster-spec/.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: gpulda-interactive
  labels:
    app.kubernetes.io/name: dask-gpulda
    app.kubernetes.io/component: interactive
spec:
  scheduler:
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: gpulda-interactive
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, protocol: TCP, port: 8786, targetPort: tcp-comm}
        - {name: http-dashboard, protocol: TCP, port: 8787, targetPort: http-dashboard}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: &pod-security
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: scratch, emptyDir: {}}
      containers:
        - name: scheduler
          image: dask-gpulda
          command:
            - dask
            - scheduler
            - --protocol=$(PROTOCOL)
            - --host=0.0.0.0
            - --port=8786
            - --dashboard-address=0.0.0.0:8787
          envFrom: &settings
            - configMapRef: {name: gpulda-settings}
            - secretRef: {name: gpulda-bucket, optional: true}
          env:
            # A preempted node may vanish without closing its connections.
            - {name: DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL, value: 2m}
          ports:
            - {name: tcp-comm, protocol: TCP, containerPort: 8786}
            - {name: http-dashboard, protocol: TCP, containerPort: 8787}
          readinessProbe: &ready
            httpGet: {path: /health, port: http-dashboard}
            periodSeconds: 5
            timeoutSeconds: 5
            # A busy scheduler must not drop out of its Service.
            failureThreshold: 12
          livenessProbe: &alive
            httpGet: {path: /health, port: http-dashboard}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 10
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {cpu: "2", memory: 4Gi}
          securityContext: &container-security
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /scratch}
  worker:
    replicas: 1
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: *pod-security
      volumes:
        - {name: scratch, emptyDir: {}}
      containers:
        - name: worker
          image: dask-gpulda
          # Dask takes its threads and its memory limit from the container's limits.
          command:
            - dask
            - worker
            - --name=$(DASK_WORKER_NAME)
            - --host=$(POD_IP)
            - --dashboard-address=0.0.0.0:8788
          envFrom: *settings
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - name: CLUSTER
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['dask.org/cluster-name']"}
            # The address that the operator would inject always starts with tcp://.
            - {name: DASK_SCHEDULER_ADDRESS, value: "$(PROTOCOL)://$(CLUSTER)-scheduler:8786"}
          ports:
            - {name: http-dashboard, protocol: TCP, containerPort: 8788}
          readinessProbe: *ready
          livenessProbe: *alive
          resources:
            requests: {cpu: "4", memory: 24Gi}
            limits: {cpu: "4", memory: 24Gi}
          securityContext: *container-security
          volumeMounts:
            - {name: scratch, mountPath: /scratch}
