"""`duly dev`: the production handlers and adapters on this machine, against an emulator of AWS."""
