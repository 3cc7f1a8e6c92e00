# Ships this checkout's code with a job, in place of the copy that the nodes have installed:
#   ray job submit --runtime-env jobs/runtime-env.yaml -- python jobs/selftest.py s3://lab/scratch
working_dir: .
# All but the code, so that no data in the checkout is sent along.
excludes: ["*", "!.", "!/jobs/**", "!/jobs", "!/platform/**", "!/platform", "__pycache__"]
env_vars:
  PYTHONPATH: platform
