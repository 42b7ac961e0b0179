"""The skills that the experts of robosuite and LIBERO are made of, for a Panda arm.

A skill remembers nothing. It chooses each action from the simulator's present state, so it can take
over from a policy at any step.
"""
