- op: replace
  path: /spec/worker/spec/containers/0/command
  value:
    - dask
    - cuda
    - worker
    - --name=$(DASK_WORKER_NAME)
    - --host=$(POD_IP)
    - --dashboard-address=0.0.0.0:8788
    # cuDF and CuPy share one pool. It starts at this share of the GPU's memory and grows.
    - --rmm-pool-size=0.5
    - --set-rmm-allocator-for-libs=cupy
- op: add
  path: /spec/worker/spec/containers/0/resources/limits/nvidia.com~1gpu
  value: "1"
- op: add
  path: /spec/worker/spec/tolerations
  value:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
# NCCL keeps its buffers here, and a container's default 64 MB is too little.
- op: add
  path: /spec/worker/spec/volumes/-
  value: {name: shared-memory, emptyDir: {medium: Memory, sizeLimit: 2Gi}}
- op: add
  path: /spec/worker/spec/containers/0/volumeMounts/-
  value: {name: shared-memory, mountPath: /dev/shm}
