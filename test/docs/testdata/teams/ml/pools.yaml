pools: {ml_training: 8}
