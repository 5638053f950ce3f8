// A topic model, with each word's topic summed out.
data {
  int<lower=1> N;
  int<lower=1> K;
  int<lower=1> V;
  int<lower=1> D;
  array[N] int<lower=1, upper=V> word;
  array[N] int<lower=1, upper=D> document;
}
parameters {
  array[D] simplex[K] topics;
  array[K] simplex[V] words;
}
model {
  for (d in 1:D) topics[d] ~ dirichlet(rep_vector(0.8, K));
  for (k in 1:K) words[k] ~ dirichlet(rep_vector(0.5, V));
  for (n in 1:N) {
    vector[K] term;
    for (k in 1:K) term[k] = log(topics[document[n], k]) + log(words[k, word[n]]);
    target += log_sum_exp(term);
  }
}
