name: greeter
groups:
  web:   {command: [./greeter], files: [greeter], service: true, instances: 2, ports: [http], memory: 64MiB, cpu: 0.1}
  visit: {command: [./greeter], files: [greeter], after: [web], network: host, memory: 64MiB, cpu: 0.1}
