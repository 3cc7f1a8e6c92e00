# What each job runs when it is given no arguments: rayscreen commands, in order.
# As shipped, each stands alone and works on a few simulated scans. On a cluster of several
# machines, put in paths that all of them share.
selftest:
  - selftest runs
preprocess:
  - &simulate simulate body runs/jobs/scans --count 24
  - &preprocess preprocess runs/jobs/scans runs/jobs/crops
train:
  - *simulate
  - *preprocess
  - &train train raadnet runs/jobs/crops runs/jobs/model --resume
screen:
  - *simulate
  - *preprocess
  - *train
  - screen runs/jobs/model runs/jobs/scans --out runs/jobs/submission.csv
evaluate:
  - *simulate
  - *preprocess
  - *train
  - simulate body runs/jobs/test-scans --count 12 --seed 1
  - evaluate runs/jobs/model runs/jobs/test-scans --out runs/jobs/report
