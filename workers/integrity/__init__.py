"""The host's side of `instructions`, in which the SMs of one GPU outvote one that computes wrongly."""
