# gymjax config, format 1
name: "no"
ticker: "005930"
lr: 0.0003
resume: null
network:
  hidden: [32]
  activation: RELU
  dtype: bfloat16
  param_dtype: dtype
