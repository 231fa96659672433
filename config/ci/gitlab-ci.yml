# .gitlab-ci.yml: validate and diff each merge request. On merge, plan again, and apply that plan once someone has read it and started the job.
#
# Variables: DAMPER_REPOSITORY (your clone of damper), DAMPER_REF, AIRFLOW_URL, NOMAD_ADDR, VAULT_ADDR.
# Define AIRFLOW_USERNAME, AIRFLOW_PASSWORD and NOMAD_TOKEN twice: read-only ones scoped to the
# environment "diff", and protected ones scoped to "apply".
variables:
  GIT_DEPTH: 0 # so that commits are ordered by ancestry

default:
  image: golang:1.27
  before_script:
    - git clone --depth 1 --branch "$DAMPER_REF" "$DAMPER_REPOSITORY" /tmp/damper
    - make -C /tmp/damper install
    - damper validate -f state/

# Flags override the configuration, so a merge request cannot redirect the credentials.
diff:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  environment: {name: diff, action: verify}
  script:
    - damper diff -f state/ --airflow-url "$AIRFLOW_URL" --nomad-address "$NOMAD_ADDR" --vault-addr "$VAULT_ADDR" --ssh-host none --exit-zero --out plan.json -o markdown >plan.md
  after_script:
    - cat plan.md
  artifacts:
    when: always
    expose_as: damper plan
    paths: [plan.md, plan.json]

apply:
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      when: manual
  needs: [diff]
  environment: apply
  resource_group: damper
  script:
    - damper -f state/ --airflow-url "$AIRFLOW_URL" --nomad-address "$NOMAD_ADDR" --vault-addr "$VAULT_ADDR" --once --plan plan.json
