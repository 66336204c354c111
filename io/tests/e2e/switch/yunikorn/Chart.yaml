apiVersion: v2
name: yunikorn
description: A stand-in for tests, with the names, selectors, strategies and hooks of Apache YuniKorn's chart
version: 1.9.0
