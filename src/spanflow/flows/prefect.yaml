# The deployments, for `prefect deploy --all` and for `spanflow deploy`, which also makes the pools.
name: spanflow

# Workers import the installed package, so there is no code to fetch.
pull: []

definitions:
  # `spanflow deploy` adds an automation that ends a run whose heartbeats have stopped.
  job: &job
    env:
      PREFECT_FLOWS_HEARTBEAT_FREQUENCY: "30"
      PREFECT_CLIENT_MAX_RETRIES: "7"
  cpu: &cpu
    name: cpu
    job_variables: *job
  gpu: &gpu
    name: gpu
    job_variables: *job

deployments:
  - name: default
    entrypoint: spanflow.flows.pipeline.retrain
    tags: [spanflow]
    work_pool: *cpu

  - name: scheduled
    entrypoint: spanflow.flows.pipeline.retrain
    tags: [spanflow]
    work_pool: *cpu
    concurrency_limit: {limit: 1, collision_strategy: CANCEL_NEW}
    # Its schedule and its config come from `spanflow deploy --config FILE`. These lines leave both as they are.
    schedules: null
    build:
      - spanflow.flows.deploy.stored_parameters: {id: stored, name: retrain/scheduled}
    parameters: {config: "{{ stored.config }}"}

  - name: gpu
    entrypoint: spanflow.flows.pipeline.train_on_gpu
    tags: [spanflow]
    work_pool: *gpu

  - name: gpu
    entrypoint: spanflow.flows.pipeline.answer_on_gpu
    tags: [spanflow]
    work_pool: *gpu

  - name: default
    entrypoint: spanflow.flows.pipeline.compare
    tags: [spanflow]
    work_pool: *cpu

  - name: default
    entrypoint: spanflow.flows.pipeline.predict
    tags: [spanflow]
    work_pool: *cpu

  - name: default
    entrypoint: spanflow.flows.pipeline.extract
    tags: [spanflow]
    work_pool: *cpu

  - name: default
    entrypoint: spanflow.flows.labelling.suggest
    tags: [spanflow]
    work_pool: *cpu

  - name: default
    entrypoint: spanflow.flows.tuning.sweep
    tags: [spanflow]
    work_pool: *cpu

  - name: default
    entrypoint: spanflow.flows.tuning.ensemble
    tags: [spanflow]
    work_pool: *cpu
