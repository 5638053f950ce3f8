// Regression with an exact Gaussian process.
data {
  int<lower=1> N;
  array[N] real x;
  vector[N] y;
}
parameters {
  real<lower=0> amplitude;
  real<lower=0> length_scale;
  real<lower=0> sigma;
}
model {
  matrix[N, N] covariance;
  amplitude ~ normal(0, 2);
  length_scale ~ inv_gamma(4, 4);
  sigma ~ exponential(1);
  for (j in 1:N) {
    covariance[j, j] = square(amplitude) + square(sigma);
    for (i in (j + 1):N) {
      covariance[i, j] = square(amplitude) * exp(-0.5 * square((x[i] - x[j]) / length_scale));
      covariance[j, i] = covariance[i, j];
    }
  }
  y ~ multi_normal_cholesky(rep_vector(0, N), cholesky_decompose(covariance));
}
