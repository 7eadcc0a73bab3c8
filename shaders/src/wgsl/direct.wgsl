// A product with a thread for each sum. Neighbouring threads differ in the batch's inner digit,
// which for a depthwise convolution is the channel.

@compute @workgroup_size(THREADS)
fn main(thread: Thread) {
    let index = index_of(thread) + p.first * THREADS;
    let sums = p.batch.w * p.rows.w * p.columns.w;
    if index >= min(sums, p.end * THREADS) {
        return;
    }
    let inner = digits(index, vec4(0, p.columns.w, p.batch.z, 0));
    let outer = digits(u32(inner.x), vec4(0, p.batch.y, p.rows.w, 0));
    let batch = vec3(outer.xy, inner.z);
    let row = digits(u32(outer.z), p.rows);
    let column = digits(u32(inner.y), p.columns);
    let left_start = p.left.origin + moved(p.left.batch, batch) + moved(p.left.rows, row);
    let right_start = p.right.origin + moved(p.right.batch, batch) + moved(p.right.columns, column);

    var sum = 0.0;
    for (var i = 0; i < i32(p.depth.x); i++) {
        for (var j = 0; j < i32(p.depth.y); j++) {
            var a = left_start + moved(p.left.depth, vec3(i, j, 0));
            var b = right_start + moved(p.right.depth, vec3(i, j, 0));
            for (var k = 0u; k < p.depth.z; k++) {
                if is_within(a, p.left.size) & is_within(b, p.right.size) {
                    sum = fma(left[a.x], right[b.x], sum);
                }
                a += p.left.depth.inner;
                b += p.right.depth.inner;
            }
        }
    }
    let start = p.out.origin + moved(p.out.batch, batch);
    finish(start + moved(p.out.rows, row) + moved(p.out.columns, column), vec4(sum));
}
