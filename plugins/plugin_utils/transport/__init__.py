"""How a worker is reached: ssh, sessions with its agent, and the fan-out."""
