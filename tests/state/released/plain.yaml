# gymjax config, format 1
a: "off"
b: "None"
c: null
d:
  x: [1, 2.0, true]
  "y": "010"
e: 1.0e-08
