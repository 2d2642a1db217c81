// SPDX-License-Identifier: GPL-2.0
/*
 * A GCC plugin that records what an object file no longer shows, and writes it
 * as JSON beside the compiled source, to SOURCE.json. facts.py reads it.
 *
 * It gives a section of its own to each function and variable that names one,
 * since -ffunction-sections and -fdata-sections pass over those. It leaves the
 * generated code alone, unless -fplugin-arg-facts-keep=NAME asks it to have a
 * function emitted whole, or a variable read and written as the source says,
 * or -fplugin-arg-facts-layouts=FILE to keep structs as vmlinux has them.
 * -fplugin-arg-facts-scope=DIRECTORY/ says whose files are the subject.
 */
#include <fstream>
#include <sstream>

#define INCLUDE_ALGORITHM
#define INCLUDE_MAP
#define INCLUDE_SET
#define INCLUDE_STRING
#define INCLUDE_VECTOR
#include "gcc-plugin.h"
#include "plugin-version.h"

#include "tree.h"
#include "basic-block.h"
#include "c-family/c-common.h"
#include "c-family/c-pragma.h"
#include "cgraph.h"
#include "context.h"
#include "diagnostic.h"
#include "fold-const.h"
#include "function.h"
#include "gimple.h"
#include "gimple-iterator.h"
#include "gimple-walk.h"
#include "stor-layout.h"
#include "stringpool.h"
#include "tree-iterator.h"
#include "tree-pass.h"

int plugin_is_GPL_compatible;

namespace {

#include "json.h"
#include "preprocessor.h"

tree kept_trees;
const ggc_root_tab roots[] = {
	{ &kept_trees, 1, sizeof(kept_trees), gt_ggc_mx_tree_node, gt_pch_nx_tree_node },
	LAST_GGC_ROOT_TAB
};

Names includes, kept, declared;
Object functions, defined, inlined, variables, records, enumerators, sysctls;

string name_of(tree node)
{
	tree name = TYPE_P(node) ? TYPE_NAME(TYPE_MAIN_VARIANT(node)) : DECL_NAME(node);

	if (name && DECL_P(name))
		name = DECL_NAME(name);
	return name ? IDENTIFIER_POINTER(name) : "";
}

string symbol_of(tree decl)
{
	const char *name = IDENTIFIER_POINTER(DECL_ASSEMBLER_NAME(decl));

	return name + (*name == '*');
}

string file_of(tree decl)
{
	const char *file = decl ? DECL_SOURCE_FILE(decl) : nullptr;

	return quote(file ? file : "");
}

/* A type as far as a caller depends on it: without typedefs or qualifiers. */
string spell(tree type)
{
	if (POINTER_TYPE_P(type))
		return spell(TREE_TYPE(type)) + "*";
	if (TREE_CODE(type) == ARRAY_TYPE)
		return spell(TREE_TYPE(type)) + "[]";
	if (TREE_CODE(type) != FUNCTION_TYPE)
		return name_of(type);

	std::vector<tree> parameters;
	for (tree p = TYPE_ARG_TYPES(type); p && p != void_list_node; p = TREE_CHAIN(p))
		parameters.push_back(TREE_VALUE(p));
	return spell(TREE_TYPE(type)) + "(" + join(parameters, spell) + ")";
}

tree element_of(tree type)
{
	return TREE_CODE(type) == ARRAY_TYPE ? element_of(TREE_TYPE(type)) : type;
}

/* A member whose type has no name is described nowhere else, so its own members follow it. */
void lay_out(tree record, long base, const string &prefix, Object &fields)
{
	for (tree field = TYPE_FIELDS(record); field; field = DECL_CHAIN(field)) {
		/* What lies beyond the struct is in its side. */
		if (TREE_CODE(field) != FIELD_DECL ||
		    int_byte_position(field) > int_size_in_bytes(record))
			continue;

		long offset = base + int_bit_position(field);
		long size = tree_fits_shwi_p(DECL_SIZE(field)) ? tree_to_shwi(DECL_SIZE(field)) : 0;
		string name = prefix + name_of(field);
		tree type = element_of(TREE_TYPE(field));

		if (DECL_NAME(field))
			fields[name] = "[" + to_string(offset) + "," + to_string(size) + "]";
		if (RECORD_OR_UNION_TYPE_P(type) && (!DECL_NAME(field) || !TYPE_NAME(type)))
			lay_out(type, offset, DECL_NAME(field) ? name + "." : prefix, fields);
	}
}

string json_fields(tree type)
{
	Object fields;

	if (RECORD_OR_UNION_TYPE_P(type))
		lay_out(type, 0, "", fields);
	return json(fields);
}

#include "layouts.h"
#include "sides.h"

template <typename Visit>
void for_each_statement(function *fn, Visit visit)
{
	basic_block block;

	FOR_EACH_BB_FN(block, fn)
		for (auto i = gsi_start_bb(block); !gsi_end_p(i); gsi_next(&i))
			visit(gsi_stmt(i));
}

/* What one function does as it is written, before any inlining. */
struct Body {
	Names calls, addresses, fields, stores, variables;
	std::vector<long> lines;
	tree callee = NULL_TREE;
};

tree note_operand(tree *operand, int *, void *data)
{
	Body &body = *static_cast<Body *>(static_cast<walk_stmt_info *>(data)->info);
	tree node = *operand;

	check_lowered(node, current_function_decl);
	note_hole(node);
	if (TREE_CODE(node) == ADDR_EXPR && node != body.callee &&
	    TREE_CODE(TREE_OPERAND(node, 0)) == FUNCTION_DECL)
		body.addresses.insert(name_of(TREE_OPERAND(node, 0)));

	if (VAR_P(node) && is_global_var(node))
		body.variables.insert(name_of(node));

	if (TREE_CODE(node) == COMPONENT_REF && DECL_NAME(TREE_OPERAND(node, 1))) {
		tree outer = TREE_OPERAND(node, 0);

		/* A member of an anonymous union belongs to the struct around it. */
		while (TREE_CODE(outer) == COMPONENT_REF && !DECL_NAME(TREE_OPERAND(outer, 1)))
			outer = TREE_OPERAND(outer, 0);
		body.fields.insert(name_of(TREE_TYPE(outer)) + "." + name_of(TREE_OPERAND(node, 1)));
	}
	return NULL_TREE;
}

bool is_source_name(const char *text)
{
	const char *suffix = strrchr(text, '.');

	return suffix && strchr(text, '/') && (!strcmp(suffix, ".c") || !strcmp(suffix, ".h"));
}

/* Note __LINE__ wherever it is passed right after __FILE__. */
void note_lines(Body &body, gcall *call)
{
	for (unsigned int i = 1; i < gimple_call_num_args(call); i++) {
		tree file = gimple_call_arg(call, i - 1), line = gimple_call_arg(call, i);

		if (TREE_CODE(file) != ADDR_EXPR || !tree_fits_shwi_p(line))
			continue;
		file = get_base_address(TREE_OPERAND(file, 0));
		if (TREE_CODE(file) == STRING_CST && is_source_name(TREE_STRING_POINTER(file)))
			body.lines.push_back(tree_to_shwi(line));
	}
}

/* The directory of a table, from a call such as register_sysctl_init("kernel", table). */
void note_sysctl_table(const string &callee, gcall *call)
{
	if (callee.find("register_sysctl") == string::npos || gimple_call_num_args(call) < 2)
		return;

	tree path = gimple_call_arg(call, 0), table = gimple_call_arg(call, 1);

	if (TREE_CODE(path) != ADDR_EXPR || TREE_CODE(table) != ADDR_EXPR)
		return;
	path = get_base_address(TREE_OPERAND(path, 0));
	table = get_base_address(TREE_OPERAND(table, 0));
	if (TREE_CODE(path) == STRING_CST && VAR_P(table))
		sysctls[name_of(table)] = quote(TREE_STRING_POINTER(path));
}

void note_source_function(function *fn)
{
	Body body;

	for_each_statement(fn, [&](gimple *statement) {
		gcall *call = dyn_cast<gcall *>(statement);
		tree target = gimple_get_lhs(statement);
		walk_stmt_info walk = {};

		body.callee = call ? gimple_call_fn(call) : NULL_TREE;
		if (call && gimple_call_fndecl(call)) {
			string callee = name_of(gimple_call_fndecl(call));

			body.calls.insert(callee);
			note_lookup(callee, call);
			note_sysctl_table(callee, call);
		}
		if (call)
			note_lines(body, call);

		target = target ? get_base_address(target) : NULL_TREE;
		if (target && VAR_P(target) && TREE_STATIC(target))
			body.stores.insert(name_of(target));

		walk.info = &body;
		walk_gimple_op(statement, note_operand, &walk);
	});

	functions[name_of(fn->decl)] = json(Object{
		{ "file", file_of(fn->decl) },
		{ "first_line", to_string(DECL_SOURCE_LINE(fn->decl)) },
		{ "last_line", to_string(LOCATION_LINE(fn->function_end_locus)) },
		{ "signature", quote(spell(TREE_TYPE(fn->decl))) },
		{ "calls", json(body.calls) },
		{ "addresses", json(body.addresses) },
		{ "fields", json(body.fields) },
		{ "stores", json(body.stores) },
		{ "lines", json_numbers(body.lines) },
		{ "variables", json(body.variables) },
	});
}

/* Note whose code has ended up in a function that is emitted. */
void note_inlined_functions(function *fn)
{
	Names names;

	for_each_statement(fn, [&](gimple *statement) {
		for (tree block = gimple_block(statement); block && TREE_CODE(block) == BLOCK;
		     block = BLOCK_SUPERCONTEXT(block)) {
			tree origin = BLOCK_ABSTRACT_ORIGIN(block);

			if (origin && TREE_CODE(origin) == FUNCTION_DECL)
				names.insert(name_of(DECL_ORIGIN(origin)));
		}
	});
	inlined[symbol_of(fn->decl)] = json(names);
}

struct Observer : gimple_opt_pass {
	void (*note)(function *);

	Observer(const pass_data &data, void (*note)(function *))
		: gimple_opt_pass(data, g), note(note) {}

	unsigned int execute(function *fn) override
	{
		note(fn);
		return 0;
	}
};

void observe_after(const char *plugin, const char *pass, void (*note)(function *))
{
	static const pass_data data = { GIMPLE_PASS, "*plugsched", OPTGROUP_NONE, TV_NONE };
	register_pass_info info = { new Observer(data, note), pass, 1, PASS_POS_INSERT_AFTER };

	register_callback(plugin, PLUGIN_PASS_MANAGER_SETUP, nullptr, &info);
}

void note_record(const string &name, tree type, tree decl)
{
	if (!name.empty() && !records.count(name))
		records[name] = json(Object{
			{ "file", file_of(decl) },
			{ "size", to_string(int_size_in_bytes(type)) },
			{ "align", to_string(TYPE_ALIGN_UNIT(type)) },
			{ "holds_pinned", holds_pinned(type) ? "true" : "false" },
			{ "has_sides", instances_in(type).empty() ? "false" : "true" },
			{ "fields", json_fields(type) },
		});
}

void on_type(void *event, void *)
{
	tree type = static_cast<tree>(event);

	if (!type || !TYPE_P(type) || !COMPLETE_TYPE_P(type) || current_function_decl)
		return;

	if (TREE_CODE(type) == ENUMERAL_TYPE) {
		for (tree item = TYPE_VALUES(type); item; item = TREE_CHAIN(item)) {
			tree value = TREE_VALUE(item);

			value = DECL_P(value) ? DECL_INITIAL(value) : value;
			enumerators[IDENTIFIER_POINTER(TREE_PURPOSE(item))] =
				to_string(static_cast<long>(TREE_INT_CST_LOW(value)));
		}
	} else if (RECORD_OR_UNION_TYPE_P(type) && !records.count(name_of(type))) {
		/* Each mention of a struct comes here. The first of a complete one is its definition. */
		pin(TYPE_MAIN_VARIANT(type));
		if (owners.count(name_of(type)))
			owner_types[name_of(type)] = keep(type);
		note_record(name_of(type), type, TYPE_STUB_DECL(type));
	}
}

void note_variable(tree decl)
{
	string owner = current_function_decl ? name_of(current_function_decl) : "";

	declared.insert(owner + ":" + name_of(decl));
	if (!kept.count(name_of(decl)))
		return;

	DECL_PRESERVE_P(decl) = TREE_USED(decl) = 1;
	varpool_node::get_create(decl)->force_output = true;
}

void on_declaration(void *event, void *)
{
	tree decl = static_cast<tree>(event), type = TREE_TYPE(decl);

	if (VAR_P(decl) && TREE_STATIC(decl))
		check_static(decl);

	if (!DECL_P(decl) || !in_scope(DECL_SOURCE_FILE(decl)))
		return;

	if (VAR_P(decl) && TREE_STATIC(decl))
		note_variable(decl);
	else if (TREE_CODE(decl) == TYPE_DECL && RECORD_OR_UNION_TYPE_P(type) &&
		 COMPLETE_TYPE_P(type) && name_of(type).empty())
		note_record(name_of(decl), type, decl);
}

void on_function(void *event, void *)
{
	tree decl = static_cast<tree>(event);

	use_sides(decl);
	if (in_scope(DECL_SOURCE_FILE(decl)))
		defined[name_of(decl)] = json(Object{
			{ "file", file_of(decl) },
			{ "first_line", to_string(DECL_SOURCE_LINE(decl)) },
			{ "last_line",
			  to_string(LOCATION_LINE(DECL_STRUCT_FUNCTION(decl)->function_end_locus)) },
		});

	if (!kept.count(name_of(decl)))
		return;

	DECL_PRESERVE_P(decl) = DECL_UNINLINABLE(decl) = TREE_USED(decl) = 1;
	for (const char *name : { "used", "noinline", "noipa", "noclone", "no_icf" })
		DECL_ATTRIBUTES(decl) = tree_cons(get_identifier(name), NULL_TREE, DECL_ATTRIBUTES(decl));
}

void on_include(void *event, void *)
{
	includes.insert(static_cast<const char *>(event));
}

/* How a variable's bytes are read, as far as its fields do not say so. */
string kind_of(tree type)
{
	if (RECORD_OR_UNION_TYPE_P(type))
		return "struct";
	return INTEGRAL_TYPE_P(type) ? "integer" + to_string(int_size_in_bytes(type)) : spell(type);
}

/* Only now, when all is decided, can a section's name not sway the optimiser. */
void on_ipa_end(void *, void *)
{
	symtab_node *node;

	FOR_EACH_DEFINED_SYMBOL(node) {
		tree decl = node->decl;
		cgraph_node *fn = dyn_cast<cgraph_node *>(node);

		if (node->alias || (fn && fn->inlined_to))
			continue;

		if (node->get_section() && !node->implicit_section)
			node->set_section((node->get_section() + (".plugsched." + symbol_of(decl))).c_str());

		if (fn)
			continue;

		tree owner = decl_function_context(decl), type = element_of(TREE_TYPE(decl));
		bool from_macro =
			linemap_location_from_macro_definition_p(line_table, DECL_SOURCE_LOCATION(decl));

		variables[symbol_of(decl)] = json(Object{
			{ "file", file_of(decl) },
			{ "scope", quote(owner ? name_of(DECL_ORIGIN(owner)) : "") },
			{ "order", to_string(DECL_UID(decl)) },
			{ "generated", DECL_ARTIFICIAL(decl) ? "true" : "false" },
			{ "line", to_string(DECL_SOURCE_LINE(decl)) },
			{ "from_macro", from_macro ? "true" : "false" },
			{ "type", quote(kind_of(type)) },
			{ "element_size", to_string(int_size_in_bytes(type)) },
			{ "is_pinned", pinned.count(name_of(type)) ? "true" : "false" },
			{ "fields", json_fields(type) },
			{ "align", to_string(DECL_USER_ALIGN(decl) ? DECL_ALIGN_UNIT(decl) : 1) },
		});
	}
}

void on_finish(void *, void *)
{
	string path = string(main_input_filename) + ".json";
	string text = json(Object{
		{ "root", quote(scope) },
		{ "main", quote(main_input_filename) },
		{ "includes", json(includes) },
		{ "functions", json(functions) },
		{ "defined", json(defined) },
		{ "declared", json(declared) },
		{ "active_lines", json_active_lines() },
		{ "macros", json(macros) },
		{ "expanded", json(expanded) },
		{ "inlined", json(inlined) },
		{ "variables", json(variables) },
		{ "records", json(records) },
		{ "enumerators", json(enumerators) },
		{ "pinned", json(pinned) },
		{ "sides", json_sides() },
		{ "used_sides", json_numbers(used_sides) },
		{ "owners", json_owners() },
		{ "unsupported", json(unsupported) },
		{ "sysctls", json(sysctls) },
	});

	/* Kbuild also runs the compiler to try out options. */
	if (!in_scope(main_input_filename))
		return;

	FILE *file = fopen(path.c_str(), "w");

	if (!file || fputs(text.c_str(), file) < 0 || fclose(file))
		error("cannot write %s: %m", path.c_str());
}

} // namespace

int plugin_init(plugin_name_args *plugin, plugin_gcc_version *version)
{
	const char *name = plugin->base_name;

	if (!plugin_default_version_check(version, &gcc_version))
		return 1;

	for (int i = 0; i < plugin->argc; i++) {
		if (!strcmp(plugin->argv[i].key, "scope"))
			scope = plugin->argv[i].value;
		else if (!strcmp(plugin->argv[i].key, "keep"))
			kept.insert(plugin->argv[i].value);
		else if (!strcmp(plugin->argv[i].key, "layouts"))
			read_layouts(plugin->argv[i].value);
		else
			return 1;
	}

	register_callback(name, PLUGIN_REGISTER_GGC_ROOTS, nullptr, const_cast<ggc_root_tab *>(roots));
	register_callback(name, PLUGIN_START_UNIT, watch_preprocessor, nullptr);
	register_callback(name, PLUGIN_FINISH_DECL, on_declaration, nullptr);
	register_callback(name, PLUGIN_PRE_GENERICIZE, on_function, nullptr);
	observe_after(name, "cfg", note_source_function);
	observe_after(name, "optimized", note_inlined_functions);
	register_callback(name, PLUGIN_FINISH_TYPE, on_type, nullptr);
	register_callback(name, PLUGIN_INCLUDE_FILE, on_include, nullptr);
	register_callback(name, PLUGIN_ALL_IPA_PASSES_END, on_ipa_end, nullptr);
	register_callback(name, PLUGIN_FINISH_UNIT, on_finish, nullptr);
	return 0;
}
