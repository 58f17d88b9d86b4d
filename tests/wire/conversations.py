from harness_evaluator.wire.conversation import CallChain, conversation_of


def read_conversation(exchanges):
    chain = CallChain()
    for exchange in exchanges:
        chain.add(exchange)
    return conversation_of(chain)
