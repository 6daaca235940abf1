"""What the tests, the demo, the soak and the failure benchmark share.

Only `rig.needs` imports pytest, so the commands run without it.
"""
