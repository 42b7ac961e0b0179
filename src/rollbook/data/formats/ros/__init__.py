"""MCAP files and ROS 2 bags: timed messages on topics, sampled at a fixed rate."""
