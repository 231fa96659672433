owner: data-platform
programs:
  local feed:
    command: 'echo "100% # ; ü"; exec sleep 600'
    directory: /
    env: {API_TOKEN: "${env:VENDOR_TOKEN}"}
    stop_signal: INT
    stop_timeout: 5s
    log_size_mb: 1
  remote: {command: [sleep, "600"], host: worker1}
