/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Rewrite each function, as parsed, to find new fields in side storage:
 *
 *   p->field              plugsched_side(p, id)->field
 *   container_of(q, ...)  plugsched_instance(q - offset in the side, id)
 *   memset(p, c, size)    that, and the same for each side within *p
 *   kfree(p)              plugsched_sides_retire(p, id) first, if no hook does that
 *
 * For a side that lies in a hole, each lookup is only the addition of a symbol.
 *
 * Whatever else would miss a side is noted in `unsupported`, by its function or
 * variable, and the analysis refuses it. See runtime/fields.c for the other half.
 */
#ifndef PLUGSCHED_SIDES_H
#define PLUGSCHED_SIDES_H

Object unsupported;
std::set<long> used_sides;
std::set<tree> literals; // those that literal_assignment() has taken care of

void refuse(tree owner, const string &what)
{
	unsupported.insert({ name_of(owner), "[" + file_of(owner) + "," + quote(what) + "]" });
}

string grown(const Instance &instance)
{
	return "struct " + name_of(instance.side->type) + ", which has new fields";
}

tree runtime_function(const string &name, tree type, bool is_const)
{
	static std::map<string, tree> known;
	tree &decl = known[name];

	if (!decl) {
		decl = keep(build_fn_decl(name.c_str(), type));
		TREE_READONLY(decl) = is_const;
	}
	return decl;
}

tree look_up(const char *function, tree address, const Side &side)
{
	if (side.hole) {
		tree offset = fold_convert(sizetype, build_fold_addr_expr(side.hole));

		if (string(function) == "plugsched_instance")
			offset = build1(NEGATE_EXPR, sizetype, offset);
		return build2(POINTER_PLUS_EXPR, ptr_type_node, fold_convert(ptr_type_node, address), offset);
	}

	tree type = build_function_type_list(ptr_type_node, ptr_type_node, unsigned_type_node, NULL_TREE);

	return build_call_expr(runtime_function(function, type, true), 2,
			       fold_convert(ptr_type_node, address),
			       build_int_cst(unsigned_type_node, side.id));
}

tree plus(tree address, long bytes)
{
	return fold_build_pointer_plus_hwi(fold_convert(ptr_type_node, address), bytes);
}

/* The side that a constant is an offset into, forwards or backwards. */
const Side *side_at(tree constant)
{
	if (TREE_CODE(constant) != INTEGER_CST)
		return nullptr;

	long value = TREE_INT_CST_LOW(constant);

	/* The difference to an old field's offset lies a little below. */
	for (const auto &entry : sides)
		for (long offset : { value, long(0UL - value) })
			if (offset > entry.second.far() - FAR_STEP / 2 &&
			    offset < entry.second.far() + FAR_STEP / 2)
				return &entry.second;
	return nullptr;
}

bool is_percpu(tree decl)
{
	return VAR_P(decl) && is_global_var(decl) && DECL_SECTION_NAME(decl) &&
	       strstr(DECL_SECTION_NAME(decl), "..percpu");
}

void redirect_field(tree reference)
{
	tree object = TREE_OPERAND(reference, 0), field = TREE_OPERAND(reference, 1);
	const Side &side = sides[TYPE_MAIN_VARIANT(DECL_CONTEXT(field))];
	tree base = get_base_address(object);

	if (!base || is_percpu(base) || TYPE_ADDR_SPACE(TREE_TYPE(object)))
		refuse(current_function_decl, "reaches the new field " + name_of(field) +
		       " by a per-CPU offset. Go through a pointer, such as this_rq()");

	tree address = look_up("plugsched_side", build_fold_addr_expr(object), side);

	TREE_OPERAND(reference, 0) =
		build1(INDIRECT_REF, side.type, fold_convert(build_pointer_type(side.type), address));
	TREE_OPERAND(reference, 1) = moved[field];
}

/* `node` is (TYPE *)(member - offsetof(TYPE, ...)), or else the result is NULL. */
tree container(tree node)
{
	tree sum = node;

	if (!POINTER_TYPE_P(TREE_TYPE(node)))
		return NULL_TREE;

	STRIP_NOPS(sum);
	if (TREE_CODE(sum) != POINTER_PLUS_EXPR || !side_at(TREE_OPERAND(sum, 1)))
		return NULL_TREE;

	const Side &side = *side_at(TREE_OPERAND(sum, 1));
	long offset = -long(TREE_INT_CST_LOW(TREE_OPERAND(sum, 1))) - side.far();
	std::vector<long> outer;

	for (const Instance &i : instances_in(TREE_TYPE(TREE_TYPE(node))))
		if (i.side == &side && i.offset <= offset && offset < i.offset + side.size())
			outer.push_back(i.offset);
	if (outer.size() != 1)
		return NULL_TREE;

	tree instance = look_up("plugsched_instance", plus(TREE_OPERAND(sum, 0), outer[0] - offset), side);

	return fold_convert(TREE_TYPE(node), plus(instance, -outer[0]));
}

/* The sides in what an argument points at, by its type before any conversion. */
std::vector<Instance> instances_behind(tree argument)
{
	STRIP_NOPS(argument);
	if (!POINTER_TYPE_P(TREE_TYPE(argument)))
		return {};
	return instances_in(TREE_TYPE(TREE_TYPE(argument)));
}

/* `node` fills or copies whole structs, with the arguments of memset() or memcpy(). */
tree with_sides(tree node, bool is_copy, tree *to, tree *from, tree size)
{
	tree function = builtin_decl_explicit(is_copy ? BUILT_IN_MEMCPY : BUILT_IN_MEMSET);
	std::vector<Instance> all = instances_behind(*to);
	tree pointer = *to, more = NULL_TREE;

	STRIP_NOPS(pointer);
	*to = save_expr(*to);
	*from = save_expr(*from);
	for (const Instance &i : all) {
		const Side &side = *i.side;
		tree source = is_copy ? look_up("plugsched_side", plus(*from, i.offset), side) : *from;
		tree call = build_call_expr(function, 3, look_up("plugsched_side", plus(*to, i.offset), side),
					    source, size_int(side.size()));

		more = more ? build2(COMPOUND_EXPR, void_type_node, more, call) : call;
	}

	tree is_whole = fold_build2(GE_EXPR, boolean_type_node, fold_convert(sizetype, size),
				    TYPE_SIZE_UNIT(TREE_TYPE(TREE_TYPE(pointer))));
	tree first = build2(COMPOUND_EXPR, void_type_node, *to, *from);

	more = build3(COND_EXPR, void_type_node, is_whole, more, build_empty_stmt(UNKNOWN_LOCATION));
	return build2(COMPOUND_EXPR, TREE_TYPE(node), build2(COMPOUND_EXPR, void_type_node, first, more), node);
}

/* -1 if it is no constant. With FORTIFY_SOURCE, a macro has put it in a variable. */
long constant_size(tree size)
{
	STRIP_NOPS(size);
	if (VAR_P(size) && DECL_INITIAL(size) && name_of(size) == "__fortify_size")
		return constant_size(DECL_INITIAL(size));
	return tree_fits_shwi_p(size) ? tree_to_shwi(size) : -1;
}

/* A run of bytes covers other fields here than it would in the layout of the source. */
void check_extent(tree to, long size)
{
	std::vector<Instance> behind = instances_behind(to);

	STRIP_NOPS(to);
	if (size < 0 || !POINTER_TYPE_P(TREE_TYPE(to)))
		return;

	long own = int_size_in_bytes(TREE_TYPE(TREE_TYPE(to)));
	tree member = TREE_CODE(to) == ADDR_EXPR ? TREE_OPERAND(to, 0) : to;
	bool runs_over = TREE_CODE(to) == ADDR_EXPR && TREE_CODE(member) == COMPONENT_REF &&
			 size > int_size_in_bytes(TREE_TYPE(member)) &&
			 layouts.count(name_of(TREE_TYPE(TREE_OPERAND(member, 0))));

	if (runs_over || (!behind.empty() && size != own))
		refuse(current_function_decl, "fills or copies a run of fields in a struct that has new "
		       "ones. Do that to the whole struct, or field by field");
}

tree then(tree first, tree second)
{
	return first ? build2(COMPOUND_EXPR, TREE_TYPE(second), first, second) : second;
}

tree with_retirement(tree call)
{
	tree &object = CALL_EXPR_ARG(call, 0);
	std::vector<Instance> all = instances_behind(object);

	if (all.size() != 1 || !freed.count(name_of(all[0].side->type)))
		return NULL_TREE;

	tree type = build_function_type_list(void_type_node, ptr_type_node, unsigned_type_node, NULL_TREE);

	object = save_expr(object);
	return then(build_call_expr(runtime_function("plugsched_sides_retire", type, false), 2,
				    fold_convert(ptr_type_node, object),
				    build_int_cst(unsigned_type_node, all[0].side->id)), call);
}

tree whole_call(tree call)
{
	tree callee = get_callee_fndecl(call);
	string name = callee ? name_of(callee) : "";

	if (name == "kfree" && call_expr_nargs(call) == 1)
		return with_retirement(call);

	bool is_fill = name.find("memset") != string::npos;
	bool is_copy = name.find("memcpy") != string::npos || name.find("memmove") != string::npos;

	if ((!is_fill && !is_copy) || call_expr_nargs(call) < 3)
		return NULL_TREE;

	check_extent(CALL_EXPR_ARG(call, 0), constant_size(CALL_EXPR_ARG(call, 2)));
	if (instances_behind(CALL_EXPR_ARG(call, 0)).empty())
		return NULL_TREE;

	if (is_copy && instances_behind(CALL_EXPR_ARG(call, 1)).size() !=
		       instances_behind(CALL_EXPR_ARG(call, 0)).size()) {
		refuse(current_function_decl, "copies bytes of another type into " +
		       grown(instances_behind(CALL_EXPR_ARG(call, 0))[0]) + ". Copy field by field");
		return NULL_TREE;
	}
	CALL_EXPR_ARG(call, 2) = save_expr(CALL_EXPR_ARG(call, 2));
	return with_sides(call, is_copy, &CALL_EXPR_ARG(call, 0), &CALL_EXPR_ARG(call, 1),
			  CALL_EXPR_ARG(call, 2));
}

tree whole_assignment(tree node)
{
	tree &left = TREE_OPERAND(node, 0), &right = TREE_OPERAND(node, 1);
	tree type = TREE_TYPE(left);

	if (instances_in(type).empty() || literals.count(right))
		return NULL_TREE;
	if (!lvalue_p(right)) {
		refuse(current_function_decl, "assigns a whole " + grown(instances_in(type)[0]) +
		       ". Use memset(), and assign field by field");
		return NULL_TREE;
	}

	tree to = build_fold_addr_expr(left), from = build_fold_addr_expr(right);
	tree result = with_sides(node, true, &to, &from, TYPE_SIZE_UNIT(type));

	left = build_fold_indirect_ref(to);
	right = build_fold_indirect_ref(from);
	return result;
}

void check_variable(tree decl, tree owner)
{
	std::vector<Instance> found = instances_in(TREE_TYPE(decl));

	/* One without a name is a compound literal, which rewrite() meets where it is used. */
	if (!found.empty() && DECL_NAME(decl) && !DECL_EXTERNAL(decl) &&
	    !static_owners.count(name_of(decl)))
		refuse(owner, string(decl == owner ? "is" : "has a variable that is") + " or holds a " +
		       grown(found[0]) + ". Only the kernel's own tasks, run queues and groups can");
}

/* Take the new fields out of an initial value. They are zero in every object that exists. */
void strip_initialiser(tree value, tree owner)
{
	if (!value || TREE_CODE(value) != CONSTRUCTOR)
		return;

	for (unsigned int i = CONSTRUCTOR_NELTS(value); i--;) {
		constructor_elt *element = CONSTRUCTOR_ELT(value, i);

		if (!moved.count(element->index)) {
			strip_initialiser(element->value, owner);
			continue;
		}
		if (!initializer_zerop(element->value) &&
		    name_of(TREE_TYPE(element->index)) != "list_head")
			refuse(owner, "gives the new field " + name_of(element->index) + " a value, but it "
			       "starts as zero. Leave that out, and set it in plugsched_setup()");
		CONSTRUCTOR_ELTS(value)->ordered_remove(i);
	}
}

/* object = (struct s){ ... }, as separate assignments for the new fields. */
tree literal_assignment(tree node)
{
	tree &left = TREE_OPERAND(node, 0), literal = TREE_OPERAND(node, 1);
	std::vector<Instance> all = instances_in(TREE_TYPE(left));

	if (TREE_CODE(literal) != COMPOUND_LITERAL_EXPR || all.empty() || literals.count(literal))
		return NULL_TREE;

	tree value = DECL_INITIAL(COMPOUND_LITERAL_EXPR_DECL(literal));
	tree to = save_expr(build_fold_addr_expr(left)), before = to, after = NULL_TREE;

	if (!value || TREE_CODE(value) != CONSTRUCTOR)
		return NULL_TREE;

	literals.insert(keep(literal));
	left = build_fold_indirect_ref(to);
	for (const Instance &i : all)
		after = then(after, build_call_expr(builtin_decl_explicit(BUILT_IN_MEMSET), 3,
						    look_up("plugsched_side", plus(to, i.offset), *i.side),
						    integer_zero_node, size_int(i.side->size())));

	for (unsigned int i = CONSTRUCTOR_NELTS(value); i--;) {
		constructor_elt element = *CONSTRUCTOR_ELT(value, i);

		if (!moved.count(element.index) || AGGREGATE_TYPE_P(TREE_TYPE(element.index)))
			continue;

		tree type = TREE_TYPE(element.index), saved = save_expr(fold_convert(type, element.value));
		tree field = build3(COMPONENT_REF, type, build_fold_indirect_ref(to), element.index, NULL_TREE);

		before = then(before, saved);
		after = then(after, build2(MODIFY_EXPR, type, field, saved));
		CONSTRUCTOR_ELTS(value)->ordered_remove(i);
	}
	strip_initialiser(value, current_function_decl);
	return then(then(then(before, node), after), build_fold_indirect_ref(to));
}

/* Operands come first, but for what is recognised by its form as written. */
tree rewrite(tree *place, int *descend, void *seen)
{
	auto &done = *static_cast<std::map<tree, tree> *>(seen);
	tree node = *place, result = NULL_TREE;

	*descend = 0;
	if (side_at(node))
		refuse(current_function_decl, "uses the offset of a new field of struct " +
		       name_of(side_at(node)->type) + ". Take its address, or use container_of()");
	if (TYPE_P(node) || DECL_P(node) || CONSTANT_CLASS_P(node))
		return NULL_TREE;
	if (done.count(node)) {
		*descend = !done[node];
		*place = done[node] ?: node;
		done[node] = *place;
		return NULL_TREE;
	}

	if (TREE_CODE(node) == BIND_EXPR)
		for (tree decl = BIND_EXPR_VARS(node); decl; decl = DECL_CHAIN(decl))
			if (VAR_P(decl))
				check_variable(decl, current_function_decl);

	if (TREE_CODE(node) == COMPOUND_LITERAL_EXPR && !literals.count(node) &&
	    !instances_in(TREE_TYPE(node)).empty())
		refuse(current_function_decl, "has a literal " + grown(instances_in(TREE_TYPE(node))[0]) +
		       ". Assign it to an object at once");

	if (CONVERT_EXPR_P(node) || TREE_CODE(node) == POINTER_PLUS_EXPR)
		result = container(node);
	else if (TREE_CODE(node) == MODIFY_EXPR)
		result = literal_assignment(node);
	if (result) {
		walk_tree(&result, rewrite, seen, nullptr);
		*place = done[node] = result;
		return NULL_TREE;
	}

	/* Coming here again, with this mark, leads on to the operands. */
	done[node] = NULL_TREE;
	walk_tree(place, rewrite, seen, nullptr);

	if (TREE_CODE(node) == COMPONENT_REF && moved.count(TREE_OPERAND(node, 1)))
		redirect_field(node);
	if (handled_component_p(node) && TREE_THIS_VOLATILE(node)) {
		tree outer = TREE_OPERAND(node, 0), base = get_base_address(node);

		/* Take back what pin() added. */
		if (base && !TYPE_VOLATILE(TREE_TYPE(node)) && !TREE_THIS_VOLATILE(outer) &&
		    layouts.count(name_of(TREE_TYPE(base))))
			TREE_THIS_VOLATILE(node) = 0;
	} else if (TREE_CODE(node) == ADDR_EXPR) {
		recompute_tree_invariant_for_addr_expr(node);
	} else if (TREE_CODE(node) == CALL_EXPR) {
		result = whole_call(node);
	} else if (TREE_CODE(node) == MODIFY_EXPR) {
		result = whole_assignment(node);
	}
	*place = done[node] = result ?: node;
	return NULL_TREE;
}

/* Begin with: if (check(argument)) return failure; */
void add_guard(tree function, const Guard &guard)
{
	tree argument = DECL_ARGUMENTS(function), result = DECL_RESULT(function);
	auto has_sides = [](const string &name) {
		return owner_types.count(name) && !instances_in(owner_types[name]).empty();
	};

	if (std::none_of(guard.records.begin(), guard.records.end(), has_sides))
		return;

	for (long i = 0; argument && i < guard.argument; i++)
		argument = DECL_CHAIN(argument);
	if (!argument || !POINTER_TYPE_P(TREE_TYPE(argument)) ||
	    TREE_CODE(TREE_TYPE(result)) != INTEGER_TYPE) {
		refuse(function, "has a new signature, but must be able to fail for want of memory "
		       "for new fields. Keep its signature");
		return;
	}

	tree type = build_function_type_list(integer_type_node, ptr_type_node, NULL_TREE);
	tree call = build_call_expr(runtime_function(guard.check, type, false), 1,
				    fold_convert(ptr_type_node, argument));
	tree failure = build2(MODIFY_EXPR, TREE_TYPE(result), result,
			      build_int_cst(TREE_TYPE(result), guard.failure));
	tree test = build3(COND_EXPR, void_type_node,
			   build2(NE_EXPR, boolean_type_node, call, integer_zero_node),
			   build1(RETURN_EXPR, void_type_node, failure), NULL_TREE);
	tree &saved = DECL_SAVED_TREE(function);
	tree &body = TREE_CODE(saved) == BIND_EXPR ? BIND_EXPR_BODY(saved) : saved;
	tree statements = NULL_TREE;

	append_to_statement_list_force(test, &statements);
	append_to_statement_list_force(body, &statements);
	body = statements;
}

void use_sides(tree function)
{
	std::map<tree, tree> done;

	if (sides.empty())
		return;

	for (tree decl = DECL_ARGUMENTS(function); decl; decl = DECL_CHAIN(decl))
		check_variable(decl, function);
	walk_tree(&DECL_SAVED_TREE(function), rewrite, &done, nullptr);
	if (guards.count(name_of(function)))
		add_guard(function, guards[name_of(function)]);
}

/* A second look, at the lowered code, for whatever rewrite() did not recognise. */
void check_lowered(tree operand, tree function)
{
	bool is_missed = TREE_CODE(operand) == COMPONENT_REF && moved.count(TREE_OPERAND(operand, 1));

	if (is_missed || side_at(operand))
		refuse(function, "uses a new field in a way that plugsched cannot follow. "
		       "Reach it through a plain pointer");
}

/* Only in lowered code, since headers are full of functions that nothing calls. */
void note_lookup(const string &callee, gcall *call)
{
	if (callee == "plugsched_side" || callee == "plugsched_instance")
		used_sides.insert(tree_to_shwi(gimple_call_arg(call, 1)));
}

void note_hole(tree operand)
{
	for (const auto &entry : sides)
		if (operand == entry.second.hole)
			used_sides.insert(entry.second.id);
}

tree check_constant(tree *place, int *, void *owner)
{
	check_lowered(*place, static_cast<tree>(owner));
	return NULL_TREE;
}

void check_static(tree decl)
{
	if (sides.empty())
		return;

	/* If it was declared before its struct was complete, it got the size of the source. */
	if (DECL_SIZE(decl) && !instances_in(TREE_TYPE(decl)).empty() &&
	    !tree_int_cst_equal(DECL_SIZE(decl), TYPE_SIZE(TREE_TYPE(decl)))) {
		DECL_SIZE(decl) = TYPE_SIZE(TREE_TYPE(decl));
		DECL_SIZE_UNIT(decl) = TYPE_SIZE_UNIT(TREE_TYPE(decl));
	}

	check_variable(decl, decl);
	strip_initialiser(DECL_INITIAL(decl), decl);
	walk_tree_without_duplicates(&DECL_INITIAL(decl), check_constant, decl);
}

#endif
