owner: data-platform
