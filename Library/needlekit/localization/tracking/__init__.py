"""Following a needle's tip from one live frame to the next."""
