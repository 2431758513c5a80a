# lanes: float32
"""Search the KD-tree for a packet of nearby queries at once, one to a lane.

A packet first scans its home, the leaves that its queries fall in, and then walks the tree once for all else
within any lane's limit. As with a shortlist, nothing rests on the limits: every point left out has a key
beyond its lane's, so the lane is done if the verified k-th distance is within that. Any other lane is left
to the ordinary walk, as is a packet whose queries lie far apart.
"""

from libc.float cimport DBL_EPSILON, DBL_MIN
from libc.math cimport fabs
from libc.stdint cimport uint8_t, uint16_t

from cknn._search.distance.distance cimport ABSOLUTES, LARGEST, SQUARES, Distance, Norm, is_mapped, prefetch
from cknn._search.results.nearest cimport KEEP_ALL, VERIFY_BATCH, Nearest, Query, is_paging, settle
from cknn._search.results.shortlist cimport true_radius
from cknn._search.results.verify cimport forget, offer_copies, verify
from cknn._search.simd.simd cimport (
    ALL_LANES, LANES, LANES_LOG2, REAL_EPSILON, REAL_MAX, first_lanes, lowest_bit, real, v_abs, v_add,
    v_at_most, v_load, v_max, v_min, v_splat, v_store, v_sub, v_tally, vec, vectors_for,
)
from cknn._search.storage.segment_view cimport SegmentView, row_at
from cknn._search.tree.cuts cimport Range, find_leaves
from cknn._search.tree.layout cimport DUPLICATES, FAN_OUT, Node, Tree, tree_of
from cknn._search.tree.nodes cimport NODE_VECTORS, child_node
from cknn._search.tree.packet cimport (
    LEAST_KEY, MERGED, MOST_ENTRIES, MOST_RANKS, WIDEST, Packet, add_gap, find_reach, guess_limits,
    lower_limits, rank_entries, ranked_position, set_floors, widen,
)
from cknn._search.workspace cimport LOCKSTEP, Workspace, reserve, spend

cdef enum:
    LINE = 2 * FAN_OUT  # values are converted this many at a time: a node's for one column, or a leaf's
    # Queries that are further apart in leaf order share too little.
    LARGEST_HOME = 48 * LANES
    # A packet gives up past these.
    MOST_SCANNED = 1024 * LANES
    MOST_WAITING = 128
    MOST_RUNS = 32
    MOST_FETCHED = 128


cdef struct Run:
    # Copies of one row.
    real keys[LANES]
    Range positions


cdef struct Walk:
    Packet* packet
    const SegmentView* segment
    const uint8_t* excluded
    Range home
    Py_ssize_t n_scanned
    Py_ssize_t n_runs
    Run runs[MOST_RUNS]


cdef inline void convert(
    const Walk* walk, const void* values, Py_ssize_t first, Py_ssize_t column, real* line
) noexcept nogil:
    cdef double origin = walk.packet.origin[column], scale = walk.packet.scales[column]
    cdef Py_ssize_t item
    if tree_of(walk.segment).is_double:
        for item in range(LINE):
            line[item] = ((<const double*>values)[first + item] - origin) * scale
    else:
        for item in range(LINE):
            line[item] = ((<const float*>values)[first + item] - origin) * scale


cdef inline void convert_points(
    Py_ssize_t width, const Walk* walk, Py_ssize_t start, real* lines
) noexcept nogil:
    cdef const Tree* tree = tree_of(walk.segment)
    cdef Py_ssize_t column
    for column in range(width):
        convert(walk, tree.columns, column * tree.stride + start, column, lines + column * LINE)


cdef inline void fetch_points(Py_ssize_t width, const Walk* walk, int start, int stop) noexcept nogil:
    cdef const Tree* tree = tree_of(walk.segment)
    cdef Py_ssize_t column, line, size = 8 if tree.is_double else 4
    cdef Py_ssize_t count = min(stop - start, <int>MOST_FETCHED)
    for column in range(width):
        for line in range((count * size + 127) >> 6):
            prefetch(<const char*>tree.columns + (column * tree.stride + start) * size + 64 * line)
    for line in range((count + 31) >> 4):
        prefetch(tree.row_numbers + start + 16 * line)


cdef inline unsigned within_reach(
    Py_ssize_t width, const Packet* packet, const real* lines, Py_ssize_t to_highs, Py_ssize_t n_vectors
) noexcept nogil:
    """A bit for each box that meets the packet's or, if `to_highs` is 0, each point in it."""
    cdef Py_ssize_t column, vector
    cdef unsigned chosen = 0
    cdef const real* lows
    cdef vec gap, largest = v_splat(0)
    for vector in range(n_vectors):
        for column in range(width):
            lows = lines + column * LINE + vector * LANES
            gap = v_max(
                v_sub(v_load(lows), v_splat(packet.highs[column])),
                v_sub(v_splat(packet.lows[column]), v_load(lows + to_highs)),
            )
            largest = v_max(largest, gap) if column else gap
        chosen |= v_at_most(largest, v_splat(0)) << (vector * LANES)
    return chosen


cdef inline vec keys_of(
    Norm norm, Py_ssize_t width, const real* queries, const real* lows, Py_ssize_t to_highs
) noexcept nogil:
    """To one box or, if `to_highs` is 0, one point."""
    cdef vec coordinates, nearest, keys = v_splat(LEAST_KEY)
    cdef Py_ssize_t column
    for column in range(width):
        coordinates = v_load(queries + column * LANES)
        nearest = v_splat(lows[column * LINE])
        if to_highs:
            nearest = v_min(v_max(coordinates, nearest), v_splat(lows[column * LINE + to_highs]))
        keys = add_gap(norm, keys, v_sub(coordinates, nearest))
    return keys


cdef inline bint scan(
    Norm norm, Py_ssize_t width, Walk* walk, Py_ssize_t start, Py_ssize_t stop, bint at_home
) noexcept nogil:
    """Make entries of a range's points. False, as for the next few, if the packet gives up."""
    cdef real points[WIDEST * LINE]
    cdef Packet* packet = walk.packet
    cdef Py_ssize_t item, count, n_entries = packet.n_entries
    cdef unsigned chosen
    cdef vec keys, limits = v_load(packet.limits)
    walk.n_scanned += stop - start
    if walk.n_scanned > MOST_SCANNED or n_entries + stop - start > MOST_ENTRIES - MERGED:
        return False
    while start < stop:
        count = min(stop - start, <Py_ssize_t>LINE)
        convert_points(width, walk, start, points)
        chosen = 0xffffffffu >> (LINE - count)
        if not at_home:
            chosen &= within_reach(width, packet, points, 0, LINE >> LANES_LOG2)
        if walk.excluded != NULL:
            for item in range(count):
                chosen &= ~(<unsigned>(walk.excluded[row_at(walk.segment, start + item)] != 0) << item)
        while chosen:
            item = lowest_bit(chosen)
            chosen &= chosen - 1
            keys = keys_of(norm, width, packet.queries[0], points + item, 0)
            v_store(packet.keys[n_entries], keys)
            packet.positions[n_entries] = start + item
            n_entries += at_home or v_at_most(keys, limits) != 0
        start += count
    packet.n_entries = n_entries
    return True


cdef bint note_run(Norm norm, Py_ssize_t width, Walk* walk, Range positions) noexcept nogil:
    """Copies make no entries. If there are enough, no neighbour is further than they are."""
    cdef real points[WIDEST * LINE]
    if walk.n_runs == MOST_RUNS:
        return False
    convert_points(width, walk, positions.start, points)
    cdef vec keys = keys_of(norm, width, walk.packet.queries[0], points, 0)
    v_store(walk.runs[walk.n_runs].keys, keys)
    walk.runs[walk.n_runs].positions = positions
    walk.n_runs += 1
    if positions.stop - positions.start >= walk.packet.wanted:
        guess_limits(walk.packet, v_min(keys, v_splat(REAL_MAX)))
    return True


cdef inline bint scan_home(Norm norm, Py_ssize_t width, Walk* walk, Range first, Range last) noexcept nogil:
    """From the first query's leaf to the last's, and further if that gives the limits too few points."""
    cdef Py_ssize_t leaf_size = tree_of(walk.segment).leaf_size, start = first.start, stop = last.stop
    cdef Py_ssize_t margin = max(walk.packet.wanted - (stop - start >> 1), 0)
    # Only a leaf of copies is larger than the leaf size.
    if first.stop - first.start > leaf_size:
        note_run(norm, width, walk, first)
        start, margin = first.stop, 0
    if last.stop - last.start > leaf_size and last.start != first.start:
        note_run(norm, width, walk, last)
        stop, margin = last.start, 0
    if margin:
        start = first.start = max(start - margin, 0)
        stop = last.stop = min(stop + margin, walk.segment.rows.n_rows)
    walk.home = Range(first.start, last.stop)
    return scan(norm, width, walk, start, stop, True)


cdef inline bint scan_leaf(
    Norm norm, Py_ssize_t width, Walk* walk, const Node* node, int child
) noexcept nogil:
    """Whatever of it is not in the home, which cannot lie inside a leaf."""
    cdef int start = node.start[child], stop = start + node.count[child]
    if start < walk.home.start:
        stop = min(stop, walk.home.start)
    else:
        start = max(start, walk.home.stop)
    if node.link[child] == DUPLICATES and stop - start > MERGED:
        return note_run(norm, width, walk, Range(start, stop))
    return scan(norm, width, walk, start, stop, False)


cdef inline bint walk_tree(Norm norm, Py_ssize_t width, Walk* walk, Range first, Range last) noexcept nogil:
    cdef const Node* waiting[MOST_WAITING + FAN_OUT]
    cdef real boxes[WIDEST * LINE]
    cdef const Tree* tree = tree_of(walk.segment)
    cdef Packet* packet = walk.packet
    cdef const Node* node
    cdef Py_ssize_t column, n_waiting = 1
    cdef unsigned near, leaves
    cdef int child, start
    cdef bint is_wanted
    if not scan_home(norm, width, walk, first, last):
        return False
    rank_entries(packet)
    find_reach(norm, width, packet)
    waiting[0] = <const Node*>tree.root
    while 0 < n_waiting <= MOST_WAITING:
        n_waiting -= 1
        node = waiting[n_waiting]
        walk.n_scanned += LINE
        for column in range(width):
            convert(walk, node + 1, column * LINE, column, boxes + column * LINE)
        near = within_reach(width, packet, boxes, FAN_OUT, NODE_VECTORS) & ((1u << node.n_children) - 1)
        leaves = 0
        while near:
            child = lowest_bit(near)
            near &= near - 1
            start = node.start[child]
            is_wanted = (start < walk.home.start) | (start + node.count[child] > walk.home.stop)
            is_wanted &= 0 != v_at_most(
                keys_of(norm, width, packet.queries[0], boxes + child, FAN_OUT), v_load(packet.limits)
            )
            waiting[n_waiting] = child_node(tree, node, child)
            n_waiting += is_wanted & (node.link[child] > 0)
            leaves |= <unsigned>(is_wanted & (node.link[child] <= 0)) << child
        near = leaves
        while near:
            child = lowest_bit(near)
            near &= near - 1
            fetch_points(width, walk, node.start[child], node.start[child] + node.count[child])
        while leaves:
            if not scan_leaf(norm, width, walk, node, lowest_bit(leaves)):
                return False
            leaves &= leaves - 1
            if packet.n_entries - packet.n_ranked >= 2 * MERGED:
                rank_entries(packet)
    rank_entries(packet)
    return n_waiting == 0


cdef bint walk_any_tree(const Distance* distance, Walk* walk, Range first, Range last) noexcept nogil:
    cdef Py_ssize_t width = min(max(distance.point_width, 1), <Py_ssize_t>WIDEST)  # for the compiler
    if distance.norm == ABSOLUTES:
        return walk_tree(ABSOLUTES, width, walk, first, last)
    if distance.norm == LARGEST:
        return walk_tree(LARGEST, width, walk, first, last)
    if width == 2:
        return walk_tree(SQUARES, 2, walk, first, last)
    if width == 3:
        return walk_tree(SQUARES, 3, walk, first, last)
    return walk_tree(SQUARES, width, walk, first, last)


cdef inline vec largest_wanted_keys(
    const Distance* distance, const Walk* walk, Query** queries
) noexcept nogil:
    cdef real radii[LANES]
    cdef Py_ssize_t lane
    for lane in range(LANES):
        radii[lane] = true_radius(distance, queries[lane]) * walk.segment.unit
    return widen(walk.packet, add_gap(distance.norm, v_splat(0), v_load(radii)))


cdef inline bint fill_packet(const Distance* distance, Walk* walk, Query** queries) noexcept nogil:
    """False if the queries are too far apart for floats."""
    cdef Packet* packet = walk.packet
    cdef Py_ssize_t column, lane, rank
    cdef vec sizes = v_splat(0)
    cdef double origin, scale, map_error = 0
    for column in range(distance.point_width):
        origin, scale = queries[0].at.point[column], packet.scales[column]
        if not fabs(origin) < 1e290:  # A difference from it could overflow.
            return False
        packet.origin[column] = origin
        for lane in range(LANES):
            packet.queries[column][lane] = (queries[lane].at.point[column] - origin) * scale
        sizes = v_add(sizes, v_abs(v_load(packet.queries[column])))
    if is_mapped(distance):
        map_error = 2 * (DBL_EPSILON if tree_of(walk.segment).is_double else REAL_EPSILON)
        map_error += distance.point_error
    set_floors(distance.norm, packet, sizes, map_error)
    v_store(packet.limits, v_splat(REAL_MAX))
    lower_limits(packet, largest_wanted_keys(distance, walk, queries))
    for rank in range(packet.n_ranks):
        v_store(packet.ranks[rank], v_splat(REAL_MAX))
    packet.n_entries = packet.n_ranked = 0
    return v_at_most(sizes, v_splat(1e15)) == ALL_LANES


cdef int verify_entries(
    Workspace* workspace, const Walk* walk, unsigned lanes, Query** queries
) except -1 nogil:
    """For the lanes with more keys within their limits than their ranks hold, as where rows tie."""
    cdef Py_ssize_t positions[LANES][VERIFY_BATCH]
    cdef Py_ssize_t counts[LANES]
    cdef uint16_t near[MOST_ENTRIES]
    cdef const Packet* packet = walk.packet
    cdef Py_ssize_t entry, item, lane, n_near = 0
    cdef vec limits = v_load(packet.limits)
    cdef unsigned mask
    for entry in range(packet.n_entries):
        near[n_near] = entry
        n_near += v_at_most(v_load(packet.keys[entry]), limits) & lanes != 0
    for lane in range(LANES):
        counts[lane] = 0
    for item in range(n_near):
        mask = v_at_most(v_load(packet.keys[near[item]]), limits) & lanes
        while mask:
            lane = lowest_bit(mask)
            mask &= mask - 1
            positions[lane][counts[lane]] = packet.positions[near[item]]
            counts[lane] += 1
            if counts[lane] == VERIFY_BATCH:
                verify(workspace, walk.segment, queries[lane], positions[lane], VERIFY_BATCH)
                counts[lane] = 0
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        verify(workspace, walk.segment, queries[lane], positions[lane], counts[lane])
    return 0


cdef inline int verify_ranks(
    Workspace* workspace, const Walk* walk, Py_ssize_t lane, Py_ssize_t count, Query* query
) except -1 nogil:
    """They nearly always come in order, and then need no sorting."""
    cdef Py_ssize_t positions[MOST_RANKS]
    cdef Nearest* nearest = &query.nearest
    cdef Py_ssize_t item, done = 0
    cdef bint is_sorted = True
    for item in range(count):
        positions[item] = ranked_position(walk.packet, item, lane)
    while done < count:
        verify(workspace, walk.segment, query, positions + done, min(count - done, <Py_ssize_t>VERIFY_BATCH))
        done += VERIFY_BATCH
    for item in range(1, nearest.size):
        is_sorted &= nearest.distances[item - 1] < nearest.distances[item]
    nearest.is_sorted |= is_sorted
    return 0


cdef int finish_packet(
    Workspace* workspace, const Walk* walk, Query** queries, Py_ssize_t count
) except -1 nogil:
    """Offer each lane the points within its limit, and return the mask of the lanes that are done."""
    cdef const Packet* packet = walk.packet
    cdef real n_within[LANES]
    cdef vec counts = v_splat(1 / REAL_EPSILON), limits = v_load(packet.limits)
    cdef Py_ssize_t lane, item
    cdef const Run* run
    cdef unsigned near, crowded = 0
    for item in range(packet.n_ranks):
        counts = v_tally(counts, v_load(packet.ranks[item]), limits)
    v_store(n_within, v_sub(counts, v_splat(1 / REAL_EPSILON)))
    for lane in range(count):
        if n_within[lane] < packet.n_ranks:
            verify_ranks(workspace, walk, lane, <Py_ssize_t>n_within[lane], queries[lane])
        else:
            crowded |= 1u << lane
    if crowded:
        verify_entries(workspace, walk, crowded, queries)
    for item in range(walk.n_runs):
        run = &walk.runs[item]
        near = v_at_most(v_load(run.keys), limits) & first_lanes(count)
        while near:
            lane = lowest_bit(near)
            offer_copies(workspace, walk.segment, queries[lane], run.positions.start, run.positions.stop)
            near &= near - 1
    for lane in range(count):
        settle(workspace, &queries[lane].nearest)
    return v_at_most(largest_wanted_keys(workspace.distance, walk, queries), limits)


cdef int search_packet(
    Workspace* workspace, Walk* walk, Query** queries, Py_ssize_t count, Range first, Range last
) except -1 nogil:
    """Return the mask of the lanes that are done. Those past `count` repeat the last query."""
    if first.start > last.start:
        first, last = last, first
    if last.start - first.stop > LARGEST_HOME or not fill_packet(workspace.distance, walk, queries):
        return 0
    walk.n_scanned = walk.n_runs = 0
    cdef bint is_complete = walk_any_tree(workspace.distance, walk, first, last)
    spend(workspace, min(walk.n_scanned, <Py_ssize_t>MOST_SCANNED) * workspace.distance.point_width >> 1)
    return finish_packet(workspace, walk, queries, count) if is_complete else 0


cdef Py_ssize_t search_packets(
    Workspace* workspace, const SegmentView* segment, Query** queries, Py_ssize_t count
) except -1 nogil:
    cdef const Distance* distance = workspace.distance
    cdef const Nearest* nearest = &queries[0].nearest
    cdef Py_ssize_t wanted = nearest.k + (nearest.filter.skipped_row >= 0)
    if nearest.k == KEEP_ALL or wanted >= MOST_RANKS or is_paging(nearest):
        return count
    cdef Query* members[LANES]
    cdef const double* ends[LOCKSTEP]
    cdef Range leaves[LOCKSTEP]
    cdef const Range* homes
    cdef Py_ssize_t item, lane, column, size, n_packets, start = 0, n_left = 0
    cdef double scale
    cdef unsigned done
    cdef Walk walk
    walk.segment, walk.excluded = segment, nearest.filter.excluded
    walk.packet = <Packet*>reserve(&workspace.search, sizeof(Packet))
    walk.packet.wanted, walk.packet.n_ranks = wanted, (wanted + MERGED) & -MERGED
    for column in range(distance.point_width):
        scale = segment.unit * (1 if distance.scales == NULL else distance.scales[column])
        walk.packet.scales[column] = scale if scale >= DBL_MIN else 0
    while start < count:
        n_packets = min(vectors_for(count - start), <Py_ssize_t>LOCKSTEP // 2)
        for item in range(n_packets):
            ends[2 * item] = queries[start + item * LANES].at.point
            ends[2 * item + 1] = queries[min(start + (item + 1) * LANES, count) - 1].at.point
        find_leaves(tree_of(segment), ends, 2 * n_packets, leaves)
        for item in range(n_packets):
            size = min(count - start, <Py_ssize_t>LANES)
            for lane in range(LANES):
                members[lane] = queries[start + min(lane, size - 1)]
            homes = leaves + 2 * item
            if item + 1 < n_packets:
                fetch_points(distance.point_width, &walk, homes[2].start, homes[3].stop)
            done = search_packet(workspace, &walk, members, size, homes[0], homes[1])
            for lane in range(size):
                if not done >> lane & 1:
                    forget(&members[lane].nearest, segment)
                    queries[n_left] = members[lane]
                    n_left += 1
            start += size
    return n_left


def install(size_t tree, size_t address):
    cdef const Distance* distance = <const Distance*>address
    if distance.norm in (SQUARES, ABSOLUTES, LARGEST) and distance.point_width <= WIDEST:
        (<Tree*>tree).search_packets = search_packets
