"""What clients see when an apiserver fails, behind apilb, HAProxy and nginx."""
