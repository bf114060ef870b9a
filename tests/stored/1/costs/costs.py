def cost(agent, x, rng):
    return (x[0] - 290 - agent) ** 2 + (x[1] - 1) ** 2 + rng.normal(0, 0.1)
