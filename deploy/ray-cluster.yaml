# For Ray's cluster launcher, from the repository's root:
#   make wheel && pip install boto3 && ray up deploy/ray-cluster.yaml
#   ray exec deploy/ray-cluster.yaml 'python -m sweep run hypotheses --address auto --out s3://BUCKET/run'
#
# Replace AMI with an image that has Python 3.11 or later and NVIDIA's driver 580 or later. Ray's default is
# Ubuntu 18.04, on which this package cannot be installed. This prints the newest that AWS offers on Ubuntu 24.04:
#   aws ssm get-parameter --region us-west-2 --query Parameter.Value --output text \
#     --name /aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
# Replace PROFILE with an instance profile that may write to the bucket. The head starts the workers, so the
# profile must also be allowed to manage EC2 instances, and to pass its role to them (iam:PassRole).
cluster_name: sweep
max_workers: 4
idle_timeout_minutes: 5

provider: {type: aws, region: us-west-2}
auth: {ssh_user: ubuntu}

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # The head runs only the driver.
    node_config:
      InstanceType: m6i.2xlarge
      ImageId: AMI
      IamInstanceProfile: {Name: PROFILE}
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}]
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g5.2xlarge
      ImageId: AMI
      IamInstanceProfile: {Name: PROFILE}
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}]

cluster_synced_files: []
file_mounts: {"~/wheels": dist}
setup_commands:
  # Ubuntu's system Python rejects pip installs. On a new instance, unattended upgrades may hold apt's lock.
  - sudo apt-get -o DPkg::Lock::Timeout=600 update && sudo apt-get -o DPkg::Lock::Timeout=600 install -y python3-venv
  - python3 -m venv ~/sweep && ~/sweep/bin/pip install ~/wheels/sweep-*.whl boto3
  - grep -q sweep/bin ~/.bashrc || echo 'export PATH=~/sweep/bin:$PATH' >> ~/.bashrc
head_start_ray_commands:  # Ray's defaults, but with the dashboard on loopback; `ray dashboard` forwards it.
  - ray stop
  - ulimit -n 65536; ray start --head --port=6379 --object-manager-port=8076 --autoscaling-config=~/ray_bootstrap_config.yaml
