"""The datapath of the vector job."""
