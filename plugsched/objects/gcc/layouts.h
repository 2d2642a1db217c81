/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Keep the layout that vmlinux has for a struct, whatever the edit does to it.
 *
 * Old fields get their old offsets back, and the struct its old size. The new
 * fields form a second struct, its side, which the runtime keeps for each
 * instance. In the first they get an offset far beyond any object, so that
 * sides.h can tell every use of them, offsetof() included.
 *
 * A struct that cannot be pinned keeps the layout of its source, which the
 * analysis then refuses. collect.py writes the file that says what to pin.
 */
#ifndef PLUGSCHED_LAYOUTS_H
#define PLUGSCHED_LAYOUTS_H

constexpr long FIRST_FAR = 0x5c1L << 32, FAR_STEP = 1L << 24;
constexpr unsigned int MAX_SIDE_ALIGN = 64;

struct Place {
	long offset, size; // in bits
};

struct Layout {
	long id, size, align;
	std::map<string, Place> fields;
	long hole_size, hole_align; // see holes.py
};

struct Guard {
	long argument, failure;
	string check;
	Names records;
};

struct Side {
	long id;
	tree type;
	tree hole; // if it lies in the struct's padding: the symbol whose value is its offset

	long far() const { return FIRST_FAR + id * FAR_STEP; }
	long size() const { return int_size_in_bytes(type); }
};

/* One struct with a side, somewhere in a larger type. */
struct Instance {
	long offset;
	const Side *side;
};

std::map<string, Layout> layouts;
std::map<string, Guard> guards;
Names owners, static_owners, freed, pinned;
std::map<tree, Side> sides;	// by the main variant of the pinned struct
std::map<tree, tree> moved;	// from a new field to its copy in the side
std::map<string, tree> owner_types;

void read_layouts(const char *path)
{
	std::ifstream file(path);
	string line, kind, name, last;

	while (std::getline(file, line)) {
		std::istringstream words(line);

		words >> kind >> name;
		if (kind == "record") {
			Layout &layout = layouts[last = name];

			words >> layout.id >> layout.size >> layout.align;
		} else if (kind == "field") {
			Place &place = layouts[last].fields[name];

			words >> place.offset >> place.size;
		} else if (kind == "holes") {
			words >> layouts[name].hole_size >> layouts[name].hole_align;
		} else if (kind == "guard") {
			Guard &guard = guards[name];

			words >> guard.argument >> guard.failure >> guard.check;
			while (words >> name)
				guard.records.insert(name);
		} else {
			(kind == "owner" ? owners : kind == "freed" ? freed : static_owners).insert(name);
		}
	}
}

/* The collector knows nothing of our maps. */
tree keep(tree node)
{
	kept_trees = tree_cons(NULL_TREE, node, kept_trees);
	return node;
}

long bits_of(tree field)
{
	return tree_fits_shwi_p(DECL_SIZE(field)) ? tree_to_shwi(DECL_SIZE(field)) : 0;
}

bool is_anonymous(tree field)
{
	return !DECL_NAME(field) && RECORD_OR_UNION_TYPE_P(TREE_TYPE(field));
}

/* Where a member would have to be, by each old field in it. -1 for one of another size. */
void old_positions(const Layout &layout, tree field, long base, std::set<long> &found)
{
	if (is_anonymous(field)) {
		for (tree f = TYPE_FIELDS(TREE_TYPE(field)); f; f = DECL_CHAIN(f))
			old_positions(layout, f, base + int_bit_position(f), found);
		return;
	}

	auto old = layout.fields.find(name_of(field));

	if (old != layout.fields.end())
		found.insert(old->second.size == bits_of(field) ? old->second.offset - base : -1);
}

void put(tree field, long position)
{
	long unit = DECL_OFFSET_ALIGN(field);

	DECL_FIELD_OFFSET(field) = size_int(position / unit * (unit / BITS_PER_UNIT));
	DECL_FIELD_BIT_OFFSET(field) = bitsize_int(position % unit);
}

tree chain(const std::vector<tree> &fields)
{
	for (size_t i = 0; i < fields.size(); i++)
		DECL_CHAIN(fields[i]) = i + 1 < fields.size() ? fields[i + 1] : NULL_TREE;
	return fields.empty() ? NULL_TREE : fields[0];
}

/* It has the name of the struct that it extends, so that facts about fields read as written. */
tree make_side(tree record, const std::vector<tree> &fields)
{
	tree side = keep(make_node(RECORD_TYPE));
	std::vector<tree> copies;

	for (tree field : fields) {
		tree copy = moved[keep(field)] = copy_node(field);

		DECL_CONTEXT(copy) = side;
		DECL_BIT_FIELD_REPRESENTATIVE(copy) = NULL_TREE;
		if (DECL_BIT_FIELD_TYPE(field)) {
			TREE_TYPE(copy) = DECL_BIT_FIELD_TYPE(field);
			DECL_BIT_FIELD(copy) = 1;
			SET_DECL_MODE(copy, VOIDmode);
		}
		copies.push_back(copy);
	}
	TYPE_NAME(side) = TYPE_NAME(record);
	TYPE_FIELDS(side) = chain(copies);
	layout_type(side);

	/* As the front end does, once it has laid a struct out. */
	for (tree field : fields) {
		if (DECL_BIT_FIELD_TYPE(field)) {
			TREE_TYPE(moved[field]) = TREE_TYPE(field);
			SET_DECL_MODE(moved[field], TYPE_MODE(TREE_TYPE(field)));
		}
	}
	return side;
}

void find_members(tree type, long offset, std::map<string, std::vector<long>> &found);

/* NULL unless the side fits, and can start as zeroes, which a list cannot. */
tree hole_for(const Layout &layout, tree side)
{
	std::map<string, std::vector<long>> members;

	find_members(side, 0, members);
	if (int_size_in_bytes(side) > layout.hole_size ||
	    long(TYPE_ALIGN_UNIT(side)) > layout.hole_align || members.count("list_head"))
		return NULL_TREE;

	tree name = get_identifier(("plugsched_hole_" + to_string(layout.id)).c_str());
	tree symbol = keep(build_decl(UNKNOWN_LOCATION, VAR_DECL, name,
				      build_array_type(char_type_node, NULL_TREE)));

	TREE_PUBLIC(symbol) = DECL_EXTERNAL(symbol) = DECL_ARTIFICIAL(symbol) = 1;
	TREE_ADDRESSABLE(symbol) = 1;
	return symbol;
}

void pin(tree record)
{
	auto found = layouts.find(name_of(record));

	if (found == layouts.end() || TREE_CODE(record) != RECORD_TYPE)
		return;

	const Layout &layout = found->second;
	std::vector<tree> old, added;
	std::map<tree, long> positions;
	tree separator = NULL_TREE;
	bool differs = int_size_in_bytes(record) != layout.size;

	for (tree field = TYPE_FIELDS(record); field; field = DECL_CHAIN(field)) {
		std::set<long> wanted;

		old_positions(layout, field, 0, wanted);
		if (wanted.size() > 1 || wanted.count(-1))
			return;
		if (DECL_BIT_FIELD_TYPE(field) && !bits_of(field))
			separator = field;
		if (wanted.empty() && !DECL_NAME(field) && (!is_anonymous(field) || !bits_of(field)))
			continue; // it is only padding
		if (wanted.empty() && (!DECL_SIZE(field) || DECL_ALIGN_UNIT(field) > MAX_SIDE_ALIGN))
			return;

		/* "unsigned :0" parts bit-fields that different locks protect. It stays before its field. */
		if (separator && !wanted.empty()) {
			old.push_back(separator);
			positions[separator] = *wanted.begin();
			separator = NULL_TREE;
		}
		(wanted.empty() ? added : old).push_back(field);
		positions[field] = wanted.empty() ? -1 : *wanted.begin();
		differs |= positions[field] != int_bit_position(field);
	}

	pinned.insert(name_of(record));
	if (!differs)
		return;

	std::stable_sort(old.begin(), old.end(),
			 [&](tree a, tree b) { return positions[a] < positions[b]; });
	for (tree field : old) {
		put(field, positions[field]);
		DECL_BIT_FIELD_REPRESENTATIVE(field) = NULL_TREE;
	}
	chain(old);
	for (tree variant = record; variant; variant = TYPE_NEXT_VARIANT(variant)) {
		TYPE_FIELDS(variant) = old[0];
		TYPE_SIZE_UNIT(variant) = size_int(layout.size);
		TYPE_SIZE(variant) = bitsize_int(layout.size * BITS_PER_UNIT);
		SET_TYPE_ALIGN(variant, layout.align * BITS_PER_UNIT);
	}
	/* A store to a bit-field goes through the word that this finds around it. */
	finish_bitfield_layout(record);
	if (added.empty())
		return;

	Side &side = sides[keep(record)] = { layout.id, make_side(record, added) };

	side.hole = hole_for(layout, side.type);
	for (tree field : added) {
		put(field, side.far() * BITS_PER_UNIT + int_bit_position(moved[field]));
		/* Or the front end would fold a test of it into one of raw bytes. */
		TREE_THIS_VOLATILE(field) = 1;
	}
	DECL_CHAIN(old.back()) = chain(added);
}

void find_instances(tree type, long offset, std::vector<Instance> &found)
{
	if (sides.empty() || !COMPLETE_TYPE_P(type))
		return;

	if (TREE_CODE(type) == ARRAY_TYPE) {
		std::vector<Instance> each;
		long size = int_size_in_bytes(TREE_TYPE(type));

		find_instances(TREE_TYPE(type), 0, each);
		for (long at = 0; !each.empty() && at < int_size_in_bytes(type); at += size)
			for (const Instance &instance : each)
				found.push_back({ offset + at + instance.offset, instance.side });
	} else if (RECORD_OR_UNION_TYPE_P(type)) {
		if (sides.count(TYPE_MAIN_VARIANT(type)))
			found.push_back({ offset, &sides[TYPE_MAIN_VARIANT(type)] });
		for (tree field = TYPE_FIELDS(type); field; field = DECL_CHAIN(field))
			if (!moved.count(field) && tree_fits_shwi_p(bit_position(field)))
				find_instances(TREE_TYPE(field), offset + int_byte_position(field), found);
	}
}

std::vector<Instance> instances_in(tree type)
{
	std::vector<Instance> found;

	find_instances(type, 0, found);
	return found;
}

/* The offset of each struct within a type, by that struct's name. */
void find_members(tree type, long offset, std::map<string, std::vector<long>> &found)
{
	if (TREE_CODE(type) == ARRAY_TYPE && RECORD_OR_UNION_TYPE_P(element_of(type))) {
		long size = int_size_in_bytes(TREE_TYPE(type));

		for (long at = 0; at < int_size_in_bytes(type); at += size)
			find_members(TREE_TYPE(type), offset + at, found);
	} else if (RECORD_OR_UNION_TYPE_P(type)) {
		found[name_of(type)].push_back(offset);
		for (tree field = TYPE_FIELDS(type); field; field = DECL_CHAIN(field))
			find_members(TREE_TYPE(field), offset + int_byte_position(field), found);
	}
}

bool holds_pinned(tree record)
{
	for (tree field = TYPE_FIELDS(record); field; field = DECL_CHAIN(field))
		if (RECORD_OR_UNION_TYPE_P(TREE_TYPE(field)) && pinned.count(name_of(TREE_TYPE(field))))
			return true;
	return false;
}

string json_sides()
{
	Object all;

	for (const auto &entry : sides) {
		const Side &side = entry.second;
		std::map<string, std::vector<long>> found;
		Object members;

		for (tree field = TYPE_FIELDS(side.type); field; field = DECL_CHAIN(field))
			find_members(TREE_TYPE(field), int_byte_position(field), found);
		for (const auto &member : found)
			members[member.first] = json_numbers(member.second);
		all[name_of(entry.first)] = json(Object{
			{ "id", to_string(side.id) },
			{ "size", to_string(side.size()) },
			{ "align", to_string(TYPE_ALIGN_UNIT(side.type)) },
			{ "fields", json_fields(side.type) },
			{ "members", json(members) },
			{ "in_hole", side.hole ? "true" : "false" },
		});
	}
	return json(all);
}

string json_owners()
{
	Object all;

	for (const auto &owner : owner_types)
		all[owner.first] = "[" + join(instances_in(owner.second), [](const Instance &i) {
			return json_numbers(std::vector<long>{ i.offset, i.side->id });
		}) + "]";
	return json(all);
}

#endif
