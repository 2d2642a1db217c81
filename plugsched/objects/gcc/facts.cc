// SPDX-License-Identifier: GPL-2.0
/*
 * A GCC plugin that records what an object file no longer shows, and writes it
 * as JSON beside the compiled source, to SOURCE.json. facts.py reads it.
 *
 * It gives a section of its own to each function and variable that names one,
 * since -ffunction-sections and -fdata-sections pass over those. It leaves the
 * generated code alone, unless -fplugin-arg-facts-keep=FUNCTION asks it to have
 * a function emitted whole.
 */
#define INCLUDE_MAP
#define INCLUDE_SET
#define INCLUDE_STRING
#define INCLUDE_VECTOR
#include "gcc-plugin.h"
#include "plugin-version.h"

#include "tree.h"
#include "basic-block.h"
#include "cgraph.h"
#include "context.h"
#include "diagnostic.h"
#include "function.h"
#include "gimple.h"
#include "gimple-iterator.h"
#include "gimple-walk.h"
#include "stringpool.h"
#include "tree-pass.h"

int plugin_is_GPL_compatible;

namespace {

using std::string;
using std::to_string;
using Names = std::set<string>;
using Object = std::map<string, string>; // the values are JSON already

Names includes, kept;
Object functions, inlined, variables, records, enumerators;

string quote(const string &text)
{
	string json = "\"";

	for (char c : text) {
		if (c == '"' || c == '\\')
			json += '\\';
		json += c;
	}
	return json + '"';
}

template <typename Items, typename Format>
string join(const Items &items, Format format)
{
	string text;

	for (const auto &item : items)
		text += (text.empty() ? "" : ",") + format(item);
	return text;
}

string json(const Names &names)
{
	return "[" + join(names, quote) + "]";
}

string json(const Object &object)
{
	return "{" + join(object, [](const Object::value_type &member) {
		return quote(member.first) + ":" + member.second;
	}) + "}";
}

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
	Names calls, addresses, fields, stores;
	std::vector<long> lines;
	tree callee = NULL_TREE;
};

tree note_operand(tree *operand, int *, void *data)
{
	Body &body = *static_cast<Body *>(static_cast<walk_stmt_info *>(data)->info);
	tree node = *operand;

	if (TREE_CODE(node) == ADDR_EXPR && node != body.callee &&
	    TREE_CODE(TREE_OPERAND(node, 0)) == FUNCTION_DECL)
		body.addresses.insert(name_of(TREE_OPERAND(node, 0)));

	if (TREE_CODE(node) == COMPONENT_REF && DECL_NAME(TREE_OPERAND(node, 1))) {
		tree outer = TREE_OPERAND(node, 0);

		/* A member of an anonymous union belongs to the struct around it. */
		while (TREE_CODE(outer) == COMPONENT_REF && !DECL_NAME(TREE_OPERAND(outer, 1)))
			outer = TREE_OPERAND(outer, 0);
		body.fields.insert(name_of(TREE_TYPE(outer)) + "." + name_of(TREE_OPERAND(node, 1)));
	}
	return NULL_TREE;
}

/* Note __LINE__ wherever it is passed right after __FILE__. */
void note_lines(Body &body, gcall *call)
{
	for (unsigned int i = 1; i < gimple_call_num_args(call); i++) {
		tree file = gimple_call_arg(call, i - 1), line = gimple_call_arg(call, i);

		if (TREE_CODE(file) != ADDR_EXPR || !tree_fits_shwi_p(line))
			continue;
		file = get_base_address(TREE_OPERAND(file, 0));
		if (TREE_CODE(file) == STRING_CST && strstr(TREE_STRING_POINTER(file), "kernel/sched/"))
			body.lines.push_back(tree_to_shwi(line));
	}
}

void note_source_function(function *fn)
{
	Body body;

	for_each_statement(fn, [&](gimple *statement) {
		gcall *call = dyn_cast<gcall *>(statement);
		tree target = gimple_get_lhs(statement);
		walk_stmt_info walk = {};

		body.callee = call ? gimple_call_fn(call) : NULL_TREE;
		if (call && gimple_call_fndecl(call))
			body.calls.insert(name_of(gimple_call_fndecl(call)));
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
		{ "lines", "[" + join(body.lines, [](long n) { return to_string(n); }) + "]" },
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

void lay_out(tree record, long base, Object &fields)
{
	for (tree field = TYPE_FIELDS(record); field; field = DECL_CHAIN(field)) {
		if (TREE_CODE(field) != FIELD_DECL)
			continue;

		long offset = base + int_bit_position(field);
		long size = tree_fits_shwi_p(DECL_SIZE(field)) ? tree_to_shwi(DECL_SIZE(field)) : 0;

		if (DECL_NAME(field))
			fields[name_of(field)] = "[" + to_string(offset) + "," + to_string(size) + "]";
		else if (RECORD_OR_UNION_TYPE_P(TREE_TYPE(field)))
			lay_out(TREE_TYPE(field), offset, fields);
	}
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
	} else if (RECORD_OR_UNION_TYPE_P(type) && !name_of(type).empty() &&
		   !records.count(name_of(type))) {
		Object fields;

		lay_out(type, 0, fields);
		records[name_of(type)] = json(Object{
			{ "file", file_of(TYPE_STUB_DECL(type)) },
			{ "size", to_string(int_size_in_bytes(type)) },
			{ "fields", json(fields) },
		});
	}
}

void on_function(void *event, void *)
{
	tree decl = static_cast<tree>(event);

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

		tree scope = decl_function_context(decl);

		variables[symbol_of(decl)] = json(Object{
			{ "file", file_of(decl) },
			{ "scope", quote(scope ? name_of(DECL_ORIGIN(scope)) : "") },
			{ "order", to_string(DECL_UID(decl)) },
			{ "generated", DECL_ARTIFICIAL(decl) ? "true" : "false" },
		});
	}
}

void on_finish(void *, void *)
{
	string path = string(main_input_filename) + ".json";
	string text = json(Object{
		{ "includes", json(includes) },
		{ "functions", json(functions) },
		{ "inlined", json(inlined) },
		{ "variables", json(variables) },
		{ "records", json(records) },
		{ "enumerators", json(enumerators) },
	});

	/* Kbuild also runs the compiler to try out options. */
	if (!strstr(main_input_filename, "kernel/sched/"))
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

	for (int i = 0; i < plugin->argc; i++)
		kept.insert(plugin->argv[i].value);

	register_callback(name, PLUGIN_PRE_GENERICIZE, on_function, nullptr);
	observe_after(name, "cfg", note_source_function);
	observe_after(name, "optimized", note_inlined_functions);
	register_callback(name, PLUGIN_FINISH_TYPE, on_type, nullptr);
	register_callback(name, PLUGIN_INCLUDE_FILE, on_include, nullptr);
	register_callback(name, PLUGIN_ALL_IPA_PASSES_END, on_ipa_end, nullptr);
	register_callback(name, PLUGIN_FINISH_UNIT, on_finish, nullptr);
	return 0;
}
