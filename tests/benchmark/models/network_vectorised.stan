// A neural network with one hidden layer, for binary outcomes.
data {
  int<lower=1> N;
  int<lower=1> K;
  int<lower=1> H;
  matrix[N, K] X;
  array[N] int<lower=0, upper=1> y;
}
parameters {
  matrix[K, H] inner;
  row_vector[H] bias;
  vector[H] outer;
  real intercept;
}
model {
  intercept ~ std_normal();
  to_vector(inner) ~ std_normal();
  bias ~ std_normal();
  outer ~ std_normal();
  y ~ bernoulli_logit(intercept + tanh(X * inner + rep_matrix(bias, N)) * outer);
}
