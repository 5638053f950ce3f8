// Conway-Maxwell-Poisson regression. The series for the normaliser has a length that depends on the parameters.
functions {
  real log_normaliser(real log_rate, real nu) {
    real term = 0;
    real total = 0;
    int j = 0;
    while (term > total - 30) {
      j += 1;
      term += log_rate - nu * log(j);
      total = log_sum_exp(total, term);
    }
    return total;
  }
}
data {
  int<lower=1> N;
  vector[N] x;
  array[N] int<lower=0> y;
}
parameters {
  real intercept;
  real slope;
  real<lower=0.5> nu;
}
model {
  intercept ~ std_normal();
  slope ~ std_normal();
  nu ~ lognormal(0, 0.5);
  for (n in 1:N) {
    real log_rate = intercept + slope * x[n];
    target += y[n] * log_rate - nu * lgamma(y[n] + 1) - log_normaliser(log_rate, nu);
  }
}
