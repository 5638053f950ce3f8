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
  matrix[K, D] by_document;
  matrix[K, V] by_word;
  topics ~ dirichlet(rep_vector(0.8, K));
  words ~ dirichlet(rep_vector(0.5, V));
  for (d in 1:D) by_document[:, d] = topics[d];
  for (k in 1:K) by_word[k] = words[k]';
  target += sum(log(columns_dot_product(by_document[:, document], by_word[:, word])));
}
