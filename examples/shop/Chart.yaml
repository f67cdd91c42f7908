apiVersion: v2
name: shop
description: A small web shop, for trying helm-drift
version: 1.4.0
appVersion: 1.4.0
