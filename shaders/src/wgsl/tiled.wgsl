// A product with a workgroup for each tile of the result. Its threads copy a slab of both operands
// into shared memory, in blocks of 4 by 4, and then each adds to PARTS by PARTS blocks of sums.
// The depth's inner digit is padded to whole blocks, so one division serves a block.

const THREADS_DOWN = 16u;
const THREADS_ACROSS = 8u;
const BLOCKS_DOWN = THREADS_DOWN * PARTS;
const BLOCKS_ACROSS = THREADS_ACROSS * PARTS;
// Each thread copies one block of the left operand.
const BLOCKS_DEEP = THREADS / BLOCKS_DOWN;
// Threads that copy neighbouring blocks then write to different banks.
const PADDING = 8u / BLOCKS_DEEP;
const LEFT_PITCH = BLOCKS_DOWN + PADDING;
const RIGHT_PITCH = BLOCKS_ACROSS + PADDING;

var<workgroup> left_slab: array<vec4f, 4 * BLOCKS_DEEP * LEFT_PITCH>;
var<workgroup> right_slab: array<vec4f, 4 * BLOCKS_DEEP * RIGHT_PITCH>;

// The places of four neighbouring rows of the left operand, or columns of the right one.
struct Lines {
    a: vec4i,
    b: vec4i,
    c: vec4i,
    d: vec4i,
}

// Lines past the end repeat others, whose sums are not written.
fn lines(start: vec4i, steps: Steps, lengths: vec4u, block: u32) -> Lines {
    let first = select(0, 4 * block, 4 * block < lengths.w);
    let indices = min(first + vec4u(0, 1, 2, 3), vec4(lengths.w - 1));
    return Lines(
        start + moved(steps, digits(indices.x, lengths)),
        start + moved(steps, digits(indices.y, lengths)),
        start + moved(steps, digits(indices.z, lengths)),
        start + moved(steps, digits(indices.w, lengths)),
    );
}

// Four neighbours in memory, or one value four times.
fn fetch(is_left: bool, place: vec4i, exists: bool) -> vec4f {
    var values = vec4(0.0);
    if is_left {
        if exists & is_within(place, p.left.size) {
            values = vec4f(left[u32(place.x) / LEFT]);
        }
    } else if exists & is_within(place, p.right.size) {
        values = vec4f(right[u32(place.x) / RIGHT]);
    }
    return values;
}

fn across_lines(is_left: bool, own: Lines, depth: vec4i, exists: bool) -> vec4f {
    let first = fetch(is_left, own.a + depth, exists);
    if select(RIGHT, LEFT, is_left) == 4 {
        return first;
    }
    return vec4(
        first.x,
        fetch(is_left, own.b + depth, exists).x,
        fetch(is_left, own.c + depth, exists).x,
        fetch(is_left, own.d + depth, exists).x,
    );
}

// A vector across the lines for each of four depths, of which the first `count` exist.
fn read_block(is_left: bool, own: Lines, steps: Steps, at: vec3i, count: i32) -> mat4x4f {
    let depth = moved(steps, at);
    if select(RIGHT_RUNS_DEEP, LEFT_RUNS_DEEP, is_left) {
        return transpose(mat4x4(
            fetch(is_left, own.a + depth, count > 0),
            fetch(is_left, own.b + depth, count > 0),
            fetch(is_left, own.c + depth, count > 0),
            fetch(is_left, own.d + depth, count > 0),
        ));
    }
    return mat4x4(
        across_lines(is_left, own, depth, count > 0),
        across_lines(is_left, own, depth + steps.inner, count > 1),
        across_lines(is_left, own, depth + 2 * steps.inner, count > 2),
        across_lines(is_left, own, depth + 3 * steps.inner, count > 3),
    );
}

struct Blocks {
    left: mat4x4f,
    right: mat4x4f,
}

fn read_blocks(rows: Lines, columns: Lines, block: u32, reads_right: bool) -> Blocks {
    let at = digits(block, vec4(0, p.depth.y, (p.depth.z + 3) / 4, 0)) * vec3(1, 1, 4);
    let count = select(0, i32(p.depth.z) - at.z, at.x < i32(p.depth.x));
    var blocks: Blocks;
    blocks.left = read_block(true, rows, p.left.depth, at, count);
    if reads_right {
        blocks.right = read_block(false, columns, p.right.depth, at, count);
    }
    return blocks;
}

// A vector across the columns for each of four rows.
fn added(sums: mat4x4f, rows: vec4f, columns: vec4f) -> mat4x4f {
    return mat4x4(
        fma(rows.xxxx, columns, sums[0]),
        fma(rows.yyyy, columns, sums[1]),
        fma(rows.zzzz, columns, sums[2]),
        fma(rows.wwww, columns, sums[3]),
    );
}

// Named, since a driver may keep an array in memory.
var<private> top_left: mat4x4f;
var<private> top_right: mat4x4f;
var<private> bottom_left: mat4x4f;
var<private> bottom_right: mat4x4f;

fn add_depth(line: u32, down: u32, across: u32) {
    let top = left_slab[line * LEFT_PITCH + down];
    let near = right_slab[line * RIGHT_PITCH + across];
    top_left = added(top_left, top, near);
    if PARTS == 2 {
        let bottom = left_slab[line * LEFT_PITCH + down + THREADS_DOWN];
        let far = right_slab[line * RIGHT_PITCH + across + THREADS_ACROSS];
        top_right = added(top_right, top, far);
        bottom_left = added(bottom_left, bottom, near);
        bottom_right = added(bottom_right, bottom, far);
    }
}

fn write_block(start: vec4i, down: u32, across: u32, sums: mat4x4f) {
    var rest = sums;
    for (var row = 4 * down; row < min(4 * down + 4, p.rows.w); row++) {
        let of_row = start + moved(p.out.rows, digits(row, p.rows));
        var values = rest[0];
        for (var column = 4 * across; column < min(4 * across + 4, p.columns.w); column += VALUES) {
            finish(of_row + moved(p.out.columns, digits(column, p.columns)), values);
            values = values.yzwx;
        }
        rest = mat4x4(rest[1], rest[2], rest[3], rest[0]);
    }
}

@compute @workgroup_size(THREADS)
fn main(thread: Thread) {
    let workgroup = workgroup_of(thread) + p.first;
    if workgroup >= p.end {
        return;
    }
    let tile_size = 4 * vec2(BLOCKS_DOWN, BLOCKS_ACROSS);
    let tiles = (vec2(p.rows.w, p.columns.w) + tile_size - 1) / tile_size;
    let tile = vec3u(digits(workgroup, vec4(0, tiles, 0)));
    let batch = digits(tile.x, p.batch);
    let corner = tile.yz * vec2(BLOCKS_DOWN, BLOCKS_ACROSS);

    let deep = thread.local % BLOCKS_DEEP;
    let line = thread.local / BLOCKS_DEEP;
    let reads_right = line < BLOCKS_ACROSS;
    let left_start = p.left.origin + moved(p.left.batch, batch);
    let right_start = p.right.origin + moved(p.right.batch, batch);
    let rows = lines(left_start, p.left.rows, p.rows, corner.x + line);
    let columns = lines(right_start, p.right.columns, p.columns, corner.y + line);
    let down = thread.local / THREADS_ACROSS;
    let across = thread.local % THREADS_ACROSS;

    let depth_blocks = p.depth.x * p.depth.y * ((p.depth.z + 3) / 4);
    var blocks = read_blocks(rows, columns, deep, reads_right);
    for (var first = 0u; first < depth_blocks; first += BLOCKS_DEEP) {
        left_slab[deep * LEFT_PITCH + line] = blocks.left[0];
        left_slab[(deep + BLOCKS_DEEP) * LEFT_PITCH + line] = blocks.left[1];
        left_slab[(deep + 2 * BLOCKS_DEEP) * LEFT_PITCH + line] = blocks.left[2];
        left_slab[(deep + 3 * BLOCKS_DEEP) * LEFT_PITCH + line] = blocks.left[3];
        if reads_right {
            right_slab[deep * RIGHT_PITCH + line] = blocks.right[0];
            right_slab[(deep + BLOCKS_DEEP) * RIGHT_PITCH + line] = blocks.right[1];
            right_slab[(deep + 2 * BLOCKS_DEEP) * RIGHT_PITCH + line] = blocks.right[2];
            right_slab[(deep + 3 * BLOCKS_DEEP) * RIGHT_PITCH + line] = blocks.right[3];
        }
        workgroupBarrier();
        // The next slab arrives while this one is multiplied.
        blocks = read_blocks(rows, columns, first + BLOCKS_DEEP + deep, reads_right);
        for (var block = 0u; block < BLOCKS_DEEP; block++) {
            add_depth(block, down, across);
            add_depth(block + BLOCKS_DEEP, down, across);
            add_depth(block + 2 * BLOCKS_DEEP, down, across);
            add_depth(block + 3 * BLOCKS_DEEP, down, across);
        }
        workgroupBarrier();
    }

    let start = p.out.origin + moved(p.out.batch, batch);
    let own = corner + vec2(down, across);
    write_block(start, own.x, own.y, top_left);
    if PARTS == 2 {
        write_block(start, own.x, own.y + THREADS_ACROSS, top_right);
        write_block(start, own.x + THREADS_DOWN, own.y, bottom_left);
        write_block(start, own.x + THREADS_DOWN, own.y + THREADS_ACROSS, bottom_right);
    }
}
