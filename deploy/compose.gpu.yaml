# Gives fundusd every NVIDIA GPU; it starts workers on each. The host needs the NVIDIA Container Toolkit.
services:
  fundusd:
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]
