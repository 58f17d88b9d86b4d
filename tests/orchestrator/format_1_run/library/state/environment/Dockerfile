FROM localhost/harness-evaluator-bare:12
WORKDIR /srv
