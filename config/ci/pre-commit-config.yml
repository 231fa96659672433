# .pre-commit-config.yaml: validate the configuration before each commit. It needs damper on the PATH.
repos:
  - repo: local
    hooks:
      - id: damper-validate
        name: damper validate
        entry: damper validate -f state/
        language: system
        files: ^state/
        # All files are validated together, because their declarations can conflict.
        pass_filenames: false
