# Ships this checkout's code with a job, in place of the copy that the nodes have installed:
#   ray job submit --runtime-env jobs/runtime-env.yaml -- python jobs/selftest.py s3://lab/scratch
working_dir: .
excludes: ["/*", "!/jobs", "!/platform", "__pycache__"]  # so that no data in the checkout is sent along
env_vars:
  PYTHONPATH: platform
