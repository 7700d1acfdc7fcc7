# One machine with one or more GPUs, each of which gets a rank.
#   tomobatch launch JOB.yaml --config config/workstation.yaml
resources:
  device: gpu
launcher:
  command: mpirun
  flags: [--mca, btl, "self,vader"] # ranks on one machine need no network
