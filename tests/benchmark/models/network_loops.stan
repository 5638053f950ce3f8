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
  for (h in 1:H) {
    for (k in 1:K) inner[k, h] ~ std_normal();
    bias[h] ~ std_normal();
    outer[h] ~ std_normal();
  }
  for (n in 1:N) {
    real eta = intercept;
    for (h in 1:H) {
      real activation = bias[h];
      for (k in 1:K) activation += X[n, k] * inner[k, h];
      eta += outer[h] * tanh(activation);
    }
    y[n] ~ bernoulli_logit(eta);
  }
}
