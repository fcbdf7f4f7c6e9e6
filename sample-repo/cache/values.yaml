image: redis:7.4
