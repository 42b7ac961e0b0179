cores: all
# A job is due when its manifest is missing or rollbook finds it stale, and for no other reason: the
# key in its name covers parameters, versions and plugins, and current inputs are ancient().
rerun-triggers: [mtime]
rerun-incomplete: true
# Data that fails validation holds back only what is made from it.
keep-going: true
show-failed-logs: true
# The default scheduler starts a solver for each decision, which takes longer than small jobs do.
scheduler: greedy
