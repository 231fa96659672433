pools: {finance_close: 4}
