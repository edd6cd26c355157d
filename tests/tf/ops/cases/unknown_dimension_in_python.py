"""A dimension left open by the signature can be used in arithmetic and comparisons."""


def case(tf, function):
    @function(input_signature=[tf.TensorSpec([None, 2], tf.float32)])
    def spread(x):
        rows = x.shape[0]
        if rows == 1:
            return tf.zeros([2])
        centred = x - tf.reduce_sum(x, axis=0) / rows
        return tf.reduce_sum(centred * centred, axis=0) / (rows - 1)

    batches = [[[1.0, 2.0]], [[1.0, 2.0], [3.0, 6.0], [5.0, 10.0]]]
    return [spread(tf.constant(b)).numpy().tolist() for b in batches]


EXPECTED = [[0.0, 0.0], [4.0, 16.0]]
