# A laptop: one rank on the CPU that leaves memory for other work.
#   tomobatch run JOB.yaml --config config/local.yaml
resources:
  device: cpu
  host_memory: 4GiB
