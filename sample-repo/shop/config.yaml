apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  CACHE_URL: redis://cache.cache:6379
  DATABASE_URL: postgres://shop@db/shop
  FREE_SHIPPING_FROM: "50"
