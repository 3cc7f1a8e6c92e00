# A cluster on AWS that grows and shrinks with the work. From the checkout's root: `ray up cluster/aws.yaml`.
# It needs boto3 here, an image, and the two roles in docs/clusters.md.
# If the image lacks Python 3.14, add a line before the one in `setup_commands` that installs it, such as
# `sudo apt-get install -y python3.14-venv` or `uv python install 3.14`.
cluster_name: rayscreen
max_workers: 12
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-east-1
  use_internal_ips: true  # so run `ray up` from inside the network
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

auth_mode: token

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # it runs the drivers, and no work
    max_workers: 0
    node_config: &node
      InstanceType: m7i.xlarge
      IamInstanceProfile: {Name: rayscreen-head}  # edit; Ray's default could read every bucket, and start no worker
      ImageId: ami-00000000000000000  # edit: Linux with NVIDIA's driver (580 or later) and Python 3.14 with venv
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, Encrypted: true}
  cpu:
    resources: {CPU: 16}
    min_workers: 0
    max_workers: 8
    node_config:
      <<: *node
      InstanceType: c7a.4xlarge
      IamInstanceProfile: &role {Name: rayscreen-worker}  # edit
  gpu:
    resources: {CPU: 8, GPU: 1}
    min_workers: 0
    max_workers: 4
    node_config:
      <<: *node
      InstanceType: g6.2xlarge
      IamInstanceProfile: *role

file_mounts:
  ~/rayscreen/pyproject.toml: pyproject.toml
  ~/rayscreen/constraints.txt: constraints.txt
  ~/rayscreen/.python-version: .python-version
  ~/rayscreen/README.md: README.md
  ~/rayscreen/platform: platform
  ~/rayscreen/jobs: jobs
  ~/rayscreen/serve: serve
  ~/rayscreen/cluster: cluster
rsync_exclude: ["**/__pycache__"]

setup_commands: [bash ~/rayscreen/cluster/node.sh install]
head_setup_commands: [~/rayscreen/.venv/bin/python -m pip install --constraint ~/rayscreen/constraints.txt boto3]
head_start_ray_commands: [bash ~/rayscreen/cluster/node.sh head]
worker_start_ray_commands: [bash ~/rayscreen/cluster/node.sh worker $RAY_HEAD_IP]
